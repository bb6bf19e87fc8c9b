// The compiled functions under Tap. They are in the library hoststream::tap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/tap_options.hpp>
#include <span>

namespace hoststream::detail {

/// Elements in memory, which are sent in row-major order. With no axes, there is one element.
struct Array {
  const void* data;
  std::size_t element_bytes;
  std::span<const std::size_t> shape{};
  std::span<const std::ptrdiff_t> strides{};  ///< In bytes, for each axis of the shape.
};

RawChannel open_tap(const TapOptions& options);

// The rest throws std::logic_error for a channel that `open_tap` has not made.

enum class Sent : std::uint8_t { never, once, with_each_replay };
Sent send_array(const RawChannel& tap, Stream stream, const Array& array, std::uint64_t tag);
/// From now on, a busy tap calls its subscribers with many buffers at once.
void gather_buffers(const RawChannel& tap);
std::size_t largest_buffer(const RawChannel& tap);

}  // namespace hoststream::detail
