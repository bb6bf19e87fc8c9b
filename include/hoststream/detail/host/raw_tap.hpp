// The compiled functions under Tap. They are in the library hoststream::tap.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/summary.hpp>
#include <hoststream/tap_options.hpp>
#include <optional>
#include <span>

namespace hoststream::detail {

/// Elements in memory, which are sent in row-major order. With no axes, there is one element.
struct Array {
  const void* data;
  std::size_t element_bytes;
  std::span<const std::size_t> shape{};
  std::span<const std::ptrdiff_t> strides{};  ///< In bytes, for each axis. None is row-major.
};

/// One of several arrays that arrive as the parts of one buffer.
struct ArrayLeaf {
  Array array;
  std::optional<ElementType> summarized{};  ///< With this, its Summary is sent in its place.
  bool is_value = false;  ///< It has at most 8 bytes of host memory, which are read at once.
};

RawChannel open_tap(const TapOptions& options);

// The rest throws std::logic_error for a channel that `open_tap` has not made.

enum class Sent : std::uint8_t { never, once, with_each_replay };
Sent send_array(const RawChannel& tap, Stream stream, const Array& array, std::uint64_t tag);
Sent send_leaves(const RawChannel& tap, Stream stream, std::span<const ArrayLeaf> leaves,
                 std::uint64_t tag);
// For a send that another thread will make, these two do now what that send would do first.
void open_for_sending(const RawChannel& tap);
void check_leaves(const RawChannel& tap, std::span<const ArrayLeaf> leaves);
/// From now on, a busy tap calls its subscribers with many buffers at once.
void gather_buffers(const RawChannel& tap);
std::size_t largest_buffer(const RawChannel& tap);

}  // namespace hoststream::detail
