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
/// These two throw std::logic_error for a channel that `open_tap` has not made.
void send_array(const RawChannel& tap, Stream stream, const Array& array, std::uint64_t tag);
std::size_t largest_buffer(const RawChannel& tap);

}  // namespace hoststream::detail
