// A kernel's pushes and reads, for host threads whose record size is known only at run time.
#include <algorithm>
#include <cstring>
#include <hoststream/detail/device/feed_protocol.hpp>
#include <hoststream/detail/device/publish.hpp>

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "system/text.hpp"
#include "system/waiting.hpp"

using namespace hoststream;
using namespace hoststream::c_api;
using namespace hoststream::detail;

namespace {

void require_cpu_backend(u64 handle, const char* call) {
  if ((handle & handle_for_gpu) == 0) return;
  throw std::logic_error(
      message(call, " on the host needs the CPU backend. With CUDA, it is a kernel's job."));
}

/// The handle of the calling thread's partition.
u64 handle_of_this_thread(hoststream_channel* channel, int32_t partition) {
  const u64 handle = required(channel, "channel").raw.writer(to_partition(partition));
  require_cpu_backend(handle, "push");
  return with_partition(handle, partition_index(handle, producer_index()));
}

/// Polls a condition, for no longer than a timeout in all.
class Deadline {
 public:
  explicit Deadline(double timeout) : timeout_(to_timeout(timeout)) {}

  [[nodiscard]] bool is_set() const { return timeout_ < forever; }

  template <class Condition>
  bool await(Condition condition) {
    for (Waiter waiter; !condition(); waiter.pause()) {
      if (!(waited_.elapsed() < timeout_)) return false;
    }
    return true;
  }

 private:
  Seconds timeout_;
  Stopwatch waited_;
};

/// A claim waits without limit, so a push with a timeout waits here instead.
bool await_room(u64 handle, u32 length, Deadline& deadline) {
  if ((handle & handle_drops) != 0 || !deadline.is_set()) return true;
  const DeviceControl& control = *Target(handle).control;
  return deadline.await([&] {
    const Cursor limit = load<Scope::system>(control.ring.host->limit);
    return within(load<Scope::device>(control.cursor) + step(length), limit) ||
           (limit & gate_cancelled) != 0;
  });
}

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

hoststream_status push_records(u64 handle, const Byte* records, std::size_t count, std::size_t size,
                               Deadline& deadline, std::size_t& done) {
  while (done < count) {
    const u32 piece =
        std::min<std::size_t>(count - done, std::min(warp_lanes, largest_claim(handle)));
    if (!await_room(handle, piece, deadline)) return HOSTSTREAM_TIMED_OUT;
    if (publish_records(handle, records + done * size, piece, size) == PushResult::cancelled) {
      return HOSTSTREAM_STOPPED;
    }
    done += piece;
  }
  return HOSTSTREAM_OK;
}

hoststream_status push_messages(u64 handle, const hoststream_message* messages, std::size_t count,
                                Deadline& deadline, std::size_t& done) {
  for (; done < count; ++done) {
    const Message next(messages[done].data, messages[done].size);
    require_array(next.data(), next.size(), "the data of a message");
    if (next.size() <= longest_message(largest_claim(handle)) &&
        !await_room(handle, units_of_message(next.size()), deadline)) {
      return HOSTSTREAM_TIMED_OUT;
    }
    if (publish_message(handle, 0, OneLane{}, next) == PushResult::cancelled)
      return HOSTSTREAM_STOPPED;
  }
  return HOSTSTREAM_OK;
}

}  // namespace

hoststream_status hoststream_channel_push(hoststream_channel* channel, int32_t partition,
                                          const void* records, size_t count, double timeout,
                                          size_t* handled) {
  return guarded([&] {
    size_t& done = cleared(handled, "handled");
    require_array(records, count, "records");
    Deadline deadline(timeout);
    const u64 handle = handle_of_this_thread(channel, partition);
    const size_t size = channel->record_bytes;
    if (size != HOSTSTREAM_MESSAGES) {
      return push_records(handle, static_cast<const Byte*>(records), count, size, deadline, done);
    }
    const auto* messages = static_cast<const hoststream_message*>(records);
    return push_messages(handle, messages, count, deadline, done);
  });
}

hoststream_status hoststream_channel_stop_requested(hoststream_channel* channel,
                                                    int32_t* requested) {
  return guarded([&] {
    cleared(requested, "requested");
    *requested = required(channel, "channel").raw.stop_requested() ? 1 : 0;
  });
}

hoststream_status hoststream_channel_paused(hoststream_channel* channel, int32_t* paused) {
  return guarded([&] {
    cleared(paused, "paused");
    *paused = required(channel, "channel").raw.paused() ? 1 : 0;
  });
}

hoststream_status hoststream_feed_read(hoststream_feed* feed, int32_t partition, void* into,
                                       size_t most, double timeout, size_t* count) {
  return guarded([&] {
    cleared(count, "count");
    if (into == nullptr) refuse_null("into");
    if (most == 0) throw std::invalid_argument(message("most is 0; allowed: 1 or more"));
    Deadline deadline(timeout);
    require_cpu_backend(required(feed, "feed").raw.ring().handle, "read");
    const FeedRing ring = feed->raw.reader(partition).ring.partition(partition);

    const u32 wanted = std::min<size_t>(most, ring.slots);
    Taking taking{};
    deadline.await([&] {
      taking = take(ring, wanted, !deadline.is_set());
      return taking.found != Found::nothing;
    });
    if (taking.found == Found::nothing) return HOSTSTREAM_TIMED_OUT;
    if (taking.found == Found::end) return HOSTSTREAM_ENDED;
    if (taking.found != Found::records) return HOSTSTREAM_STOPPED;
    const size_t size = feed->record_bytes;
    std::memcpy(into, ring.data + taking.offset * size, taking.count * size);
    give_back(ring, taking);
    *count = taking.count;
    return HOSTSTREAM_OK;
  });
}
