// The compiled, untyped core under the types of frames.hpp.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/streams.hpp>
#include <hoststream/frames/texture_options.hpp>
#include <hoststream/frames/view.hpp>
#include <memory>
#include <optional>
#include <type_traits>

struct cudaArray;

namespace hoststream::detail {

struct TexelFormat {
  enum Number : std::uint8_t { unsigned_integer, signed_integer, floating };
  Number number;
  int channels;
  int channel_bytes;

  [[nodiscard]] constexpr std::size_t bytes() const { return channels * channel_bytes; }
};

/// The type of a texel's channels: of `float4` as of `std::array<float, 4>`, that is float.
template <class T>
auto channel_of() {
  if constexpr (requires { typename T::value_type; }) {
    return typename T::value_type{};
  } else if constexpr (requires { T::x; }) {
    return decltype(T::x){};
  } else {
    return T{};
  }
}

template <class T>
constexpr TexelFormat format_of() {
  using C = decltype(channel_of<T>());
  constexpr int channel_bytes = sizeof(C);
  constexpr int channels = sizeof(T) / channel_bytes;
  static_assert(std::is_same_v<C, float> || (std::is_integral_v<C> && sizeof(C) <= 2),
                "a texel's channels are 8-bit or 16-bit integers, or floats; several lie in a CUDA "
                "vector type, such as uchar4, or in a std::array");
  static_assert(channels == 1 || channels == 2 || channels == 4,
                "a texel has 1, 2 or 4 channels: pad RGB to RGBA");
  if constexpr (std::is_same_v<C, float>) return {TexelFormat::floating, channels, channel_bytes};
  return {std::is_signed_v<C> ? TexelFormat::signed_integer : TexelFormat::unsigned_integer,
          channels, channel_bytes};
}

/// One side of a copy, with as much as its type tells.
struct CopySide {
  void* data = nullptr;
  cudaArray* array = nullptr;
  std::optional<frames::Extent> extent{};
  std::size_t pitch_bytes = 0;
  std::optional<std::size_t> elements{};  ///< Of a container.
};

void copy_elements(CopySide to, CopySide from, std::size_t element_bytes, Stream stream);

/// Texture<T> documents these members.
class RawTexture {
 public:
  RawTexture(TexelFormat format, frames::Extent extent, const frames::TextureOptions& options);

  [[nodiscard]] unsigned long long object() const { return parts().object; }
  [[nodiscard]] CopySide side() const { return parts().side; }
  [[nodiscard]] frames::Extent extent() const { return parts().extent; }

 private:
  struct Parts {
    int device = 0;
    frames::Extent extent;
    CopySide side;
    unsigned long long object = 0;
  };
  struct Free {
    void operator()(Parts* parts) const noexcept;
  };

  [[nodiscard]] const Parts& parts() const;

  std::unique_ptr<Parts, Free> parts_;
};

/// FrameQueue<T> documents these members.
class RawFrameQueue {
 public:
  RawFrameQueue(TexelFormat format, frames::Extent extent, const frames::QueueOptions& options);
  RawFrameQueue(RawFrameQueue&& other) noexcept;
  RawFrameQueue& operator=(RawFrameQueue&& other) noexcept;
  ~RawFrameQueue();

  [[nodiscard]] frames::Extent extent() const;
  bool ready();
  void* staging();
  /// Uploads the staged frame, makes `stream` wait for that, and returns the frame's number.
  std::uint64_t begin_frame(Stream stream);
  [[nodiscard]] unsigned long long texture(std::uint64_t frame, int age) const;
  /// Notes that the frame's work is what is now queued on `stream`.
  void end_frame(Stream stream);

 private:
  class Parts;
  [[nodiscard]] Parts& parts() const;

  std::unique_ptr<Parts> parts_;
};

}  // namespace hoststream::detail
