#pragma once

#include <hoststream/detail/host/raw_frames.hpp>
#include <hoststream/frames/texture_options.hpp>
#include <hoststream/frames/view.hpp>

namespace hoststream::frames {

/// Owns a 2-D or 3-D texture on the current device. Its texels are unspecified until a `copy`.
///
/// T is an 8-bit or 16-bit integer or float; or 2 or 4 of those, as `uchar4` or `std::array`.
/// Like cudaFree, the destructor waits for every running kernel. A moved-from texture throws
/// std::logic_error.
template <class T>
class Texture {
 public:
  /// Throws std::invalid_argument for a bad extent or option, and Error if the GPU or the memory
  /// is missing.
  explicit Texture(Extent extent, const TextureOptions& options = {})
      : raw_(detail::format_of<T>(), extent, options) {}

  /// The cudaTextureObject_t. A launch sees the copies that ended before it began.
  [[nodiscard]] unsigned long long object() const { return raw_.object(); }
  [[nodiscard]] Extent extent() const { return raw_.extent(); }

  /// The device memory of Storage::pitched. For Storage::array, its `data` is null.
  [[nodiscard]] View<T> view() const {
    return {static_cast<T*>(raw_.side().data), extent(), raw_.side().pitch_bytes};
  }
  /// The cudaArray_t of Storage::array, or null.
  [[nodiscard]] cudaArray* array() const { return raw_.side().array; }

 private:
  detail::RawTexture raw_;
};

}  // namespace hoststream::frames
