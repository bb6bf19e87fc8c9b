#pragma once

#include <hoststream/detail/wire/basics.hpp>

namespace hoststream::detail {

/// Starts each claim in a tap's pinned ring. To the rest of the library, such a claim is a message.
struct alignas(16) BufferHeader {
  u32 message_bytes;  ///< Of the whole claim after its first 16 bytes, as in a MessageUnit.
  u32 bytes;
  u64 tag;
  u64 distance;  ///< From this header to the buffer's bytes.
  u64 parts;     ///< The last of `bytes` are a Place for each.
};

/// Where one part of a buffer lies.
struct alignas(8) Place {
  u32 offset;
  u32 bytes;
};

}  // namespace hoststream::detail
