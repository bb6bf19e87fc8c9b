// A kernel's pushes and reads, for host threads whose record size is known only at run time. They
// throw unless the backend is the CPU.
#pragma once

#include <hoststream/detail/host/raw_feed.hpp>
#include <span>

namespace hoststream::detail {

/// These two count dropped records too.
WriteResult push_records(RawChannel& channel, std::optional<int> partition, const void* records,
                         std::size_t count, Seconds timeout);
WriteResult push_messages(RawChannel& channel, std::optional<int> partition,
                          std::span<const Message> messages, Seconds timeout);

/// A count of 0 without a flag is the feed's end.
WriteResult read_records(RawFeed& feed, int partition, void* into, std::size_t most,
                         std::size_t record_bytes, Seconds timeout);

/// True if a claim of this length would not have to wait.
bool has_room(u64 handle, u32 length);

}  // namespace hoststream::detail
