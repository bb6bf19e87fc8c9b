#include "host_kernel/host_kernel.hpp"

#include <algorithm>
#include <cstring>
#include <hoststream/detail/device/feed_protocol.hpp>
#include <hoststream/detail/device/publish.hpp>

#include "channel/port.hpp"
#include "system/arguments.hpp"
#include "system/caller.hpp"

namespace hoststream::detail {
namespace {

void require_cpu_backend(u64 handle, const char* call) {
  if ((handle & handle_for_gpu) == 0) return;
  throw std::logic_error(
      message(call, " on the host needs the CPU backend. With CUDA, it is a kernel's job."));
}

/// The handle of the calling thread's partition.
u64 handle_of_this_thread(RawChannel& channel, std::optional<int> partition) {
  const u64 handle = channel.writer(partition);
  require_cpu_backend(handle, "push");
  return with_partition(handle, partition_index(handle, producer_index()));
}

/// The protocol's own waits have no limit, so a call that may have to return waits here instead.
class Deadline {
 public:
  explicit Deadline(Seconds timeout) : timeout_(timeout) {}

  [[nodiscard]] bool is_set() const { return timeout_ < forever || Caller::can_interrupt(); }

  template <class Condition>
  bool await(Condition condition) {
    if (condition()) return true;
    if (!waited_) waited_.emplace();
    for (Waiter waiter; waited_->elapsed() < timeout_;) {
      waiter.pause_for_caller();
      if (condition()) return true;
    }
    return false;
  }
  bool await_room(u64 handle, u32 length) {
    return !is_set() || await([&] { return has_room(handle, length); });
  }

 private:
  Seconds timeout_;
  std::optional<Stopwatch> waited_;
};

/// As `publish_own` does for a type.
PushResult publish_records(u64 handle, const Byte* from, u32 count, u32 size) {
  const auto write = [&](const Claim& made, u32 start) {
    const Ring& ring = made.ring();
    const std::size_t offset = ring.offset(start);
    const std::size_t before_end = std::min<std::size_t>(count, ring.capacity - offset);
    std::memcpy(ring.data + offset * size, from, before_end * size);
    std::memcpy(ring.data, from + before_end * size, (count - before_end) * size);
  };
  return publish(Target(handle), OneLane{}, {count, count, size}, count, write).result;
}

}  // namespace

bool has_room(u64 handle, u32 length) {
  if ((handle & handle_drops) != 0) return true;
  const DeviceControl& control = *Target(handle).control;
  const Cursor limit = load<Scope::system>(control.ring.host->limit);
  return within(load<Scope::device>(control.cursor) + step(length), limit) ||
         (limit & gate_cancelled) != 0;
}

WriteResult push_records(RawChannel& channel, std::optional<int> partition, const void* records,
                         std::size_t count, Seconds timeout) {
  const u64 handle = handle_of_this_thread(channel, partition);
  const u32 size = Access::port(channel).config().record_bytes;
  Deadline deadline(timeout);
  for (std::size_t done = 0; done < count;) {
    const u32 piece =
        std::min<std::size_t>(count - done, std::min(warp_lanes, largest_claim(handle)));
    if (!deadline.await_room(handle, piece)) return {.count = done, .timed_out = true};
    const Byte* const from = static_cast<const Byte*>(records) + done * size;
    if (publish_records(handle, from, piece, size) == PushResult::cancelled)
      return {.count = done, .stopped = true};
    done += piece;
  }
  return {.count = count};
}

WriteResult push_messages(RawChannel& channel, std::optional<int> partition,
                          std::span<const Message> messages, Seconds timeout) {
  const u64 handle = handle_of_this_thread(channel, partition);
  Deadline deadline(timeout);
  std::size_t done = 0;
  for (const Message next : messages) {
    if (next.size() <= longest_message(largest_claim(handle)) &&
        !deadline.await_room(handle, units_of_message(next.size()))) {
      return {.count = done, .timed_out = true};
    }
    if (publish_message(handle, 0, OneLane{}, next) == PushResult::cancelled)
      return {.count = done, .stopped = true};
    ++done;
  }
  return {.count = done};
}

WriteResult read_records(RawFeed& feed, int partition, void* into, std::size_t most,
                         std::size_t record_bytes, Seconds timeout) {
  require(most != 0, "most", most, "1 or more");
  require_cpu_backend(feed.ring().handle, "read");
  const FeedRing ring = feed.reader(partition).ring.partition(partition);
  const u32 wanted = std::min<std::size_t>(most, ring.slots);
  Deadline deadline(timeout);
  Taking taking{};
  deadline.await([&] {
    taking = take(ring, wanted, !deadline.is_set());
    return taking.found != Found::nothing;
  });
  if (taking.found == Found::nothing) return {.timed_out = true};
  if (taking.found != Found::records) return {.stopped = taking.found != Found::end};
  std::memcpy(into, ring.data + taking.offset * record_bytes, taking.count * record_bytes);
  give_back(ring, taking);
  return {.count = taking.count};
}

}  // namespace hoststream::detail
