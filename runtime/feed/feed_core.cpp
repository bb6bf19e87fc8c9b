#include "feed/feed_core.hpp"

#include <algorithm>
#include <cstring>
#include <hoststream/detail/device/handle.hpp>
#include <hoststream/error.hpp>
#include <stdexcept>

#include "channel/options.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// A long span is published in pieces, so that readers start before it has all been copied.
constexpr std::size_t piece_bytes = 64 << 10;

}  // namespace

/// One call's waiting. A call that does not wait never reads the clock.
class FeedCore::Patience {
 public:
  Patience(Doorbell& bell, Seconds timeout) : bell_(bell), timeout_(timeout) {}

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  /// Pauses, unless the time is up.
  bool pause() {
    if (!(timeout_ > Seconds(0))) return false;
    if (!waiting_) waiting_.emplace(Waiting{Waiter(bell_), {}});
    const Seconds left = timeout_ - waiting_->since.elapsed();
    if (left > Seconds(0)) waiting_->waiter.pause(std::min(left, short_nap));
    return left > Seconds(0);
  }
  void note_progress() {
    if (waiting_) waiting_->waiter.reset();
  }

 private:
  struct Waiting {
    Waiter waiter;
    Stopwatch since;
  };

  Doorbell& bell_;
  Seconds timeout_;
  std::optional<Waiting> waiting_;
};

/// Passes a turn on, unless it is kept.
class FeedCore::Turn {
 public:
  Turn(FeedCore& feed, u32 partition) : feed_(&feed), partition_(partition) {}
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (feed_ != nullptr) feed_->pass_turn(partition_);
  }
  void keep() { feed_ = nullptr; }

 private:
  FeedCore* feed_;
  u32 partition_;
};

/// A place in the queue for a turn. Without one, a busy writer would starve the others.
class FeedCore::Place {
 public:
  Place(FeedCore& feed, u32 partition)
      : lane_(feed.lanes_[partition]), counted_(feed.link_->queued[partition]) {
    const std::scoped_lock lock(lane_.queue_mutex);
    lane_.queue.push_back(this);
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() {
    const std::scoped_lock lock(lane_.queue_mutex);
    std::erase(lane_.queue, this);
  }
  [[nodiscard]] bool is_first() const {
    const std::scoped_lock lock(lane_.queue_mutex);
    return lane_.queue.front() == this;
  }

 private:
  Lane& lane_;
  Counted counted_;
};

FeedCore::FeedCore(std::shared_ptr<Core> channel, const FeedShape& shape)
    : channel_(std::move(channel)),
      state_(channel_->state),
      storage_(state_.pool.lend<FeedStorage>(shape)),
      link_(std::make_shared<FeedLink>(ring())),
      lanes_(shape.partitions) {
  storage_->initialize(*state_.storage, state_.options.stall_timeout);
  state_.link(link_);
}

RawReader FeedCore::reader(std::optional<int> partition) {
  u64 handle = storage_->handle();
  if (partition)
    handle = with_partition(handle, validated_partition(*partition, ring().partitions));
  if (const std::string why = ring().for_gpu && !closed_ ? why_launches_block() : "";
      !why.empty()) {
    throw Error(message("an open feed cannot be read ", why,
                        ": the launch would wait for the kernel, and the kernel for records. "
                        "There, write what fits and close the feed before you call reader()."));
  }
  link_->reading_due = true;
  return {storage_->reader_ring(), handle};
}

WriteResult FeedCore::write(const void* records, std::size_t count, u32 partition,
                            Seconds timeout) {
  Patience patience(turn_passed_, timeout);
  if (const WriteResult refused = take_turn(partition, patience); !refused) return refused;
  const Turn turn(*this, partition);
  const std::size_t size = storage_->shape().record_bytes;
  for (std::size_t done = 0; done < count;) {
    const std::size_t left = count - done;
    WriteResult room =
        await_room(partition, left * size <= piece_bytes ? left : piece_bytes / size, patience);
    if (!room) {
      room.count = done;
      return room;
    }
    std::memcpy(next_slot(partition), static_cast<const Byte*>(records) + done * size,
                room.count * size);
    publish(partition, room.count);
    done += room.count;
  }
  return {.count = count};
}

WriteResult FeedCore::reserve(std::size_t most, u32 partition, Seconds timeout) {
  if (most == 0)
    throw std::invalid_argument(message("cannot reserve 0 records; allowed: 1 or more"));
  Patience patience(turn_passed_, timeout);
  if (const WriteResult refused = take_turn(partition, patience); !refused) return refused;
  Turn turn(*this, partition);
  const WriteResult room = await_room(partition, most, patience);
  if (room) turn.keep();
  return room;
}

Byte* FeedCore::next_slot(u32 partition) const {
  const std::size_t size = storage_->shape().record_bytes;
  return ring().partition(partition).data + lanes_[partition].offset * size;
}

void FeedCore::publish(u32 partition, std::size_t count) {
  Lane& lane = lanes_[partition];
  if (!publish_until(ring().words[partition], lane.written, lane.written + count)) refuse();
  lane.written += count;
  lane.offset = lane.offset + count == ring().slots ? 0 : lane.offset + count;
}

void FeedCore::pass_turn(u32 partition) noexcept {
  lanes_[partition].turn.store(0, std::memory_order_release);
  if (link_->queued[partition] != 0) turn_passed_.ring();
}

void FeedCore::close() noexcept {
  closed_ = true;
  link_->close();
}

void FeedCore::refuse() const {
  if (closed_) throw std::logic_error(message("cannot write to a feed that has been closed"));
  throw Error(message("cannot write to a feed whose readers have ended. The kernel has exited, ",
                      "or its channel was closed without the kernel's stream."));
}

/// True after a stop or a cancel. Every other reason not to write throws.
bool FeedCore::stopped() const {
  const bool requested = load<Scope::system, Order::acquire>(ring().host->requests) != 0;
  if (!requested && !closed_) return false;
  state_.rethrow();
  if (!state_.stop_requested) refuse();
  return true;
}

void FeedCore::note_writer(u64 self) {
  u64 first = link_->first_writer;
  if (first == self || link_->several_writers) return;
  if (first != 0 || !link_->first_writer.compare_exchange_strong(first, self)) {
    link_->several_writers = true;
  }
}

WriteResult FeedCore::take_turn(u32 partition, Patience& patience) {
  if (stopped()) return {.stopped = true};
  const u64 self = this_thread_number();
  note_writer(self);
  Lane& lane = lanes_[partition];
  if (lane.turn == self && patience.timeout() >= forever) {
    throw std::logic_error(message("this thread holds a reservation of partition ", partition,
                                   ", and would wait for itself. Commit or destroy it first."));
  }
  const auto taken = [&] {
    u64 nobody = 0;
    return lane.turn.compare_exchange_strong(nobody, self);
  };
  if (link_->queued[partition] == 0 && taken()) return {};
  // A call that cannot wait must not queue, or such calls would keep each other from a free turn.
  if (!(patience.timeout() > Seconds(0))) return {.timed_out = true};

  const Place place(*this, partition);
  while (patience.pause()) {
    if (stopped()) return {.stopped = true};
    if (place.is_first() && taken()) return {};
  }
  return {.timed_out = true};
}

WriteResult FeedCore::await_room(u32 partition, std::size_t most, Patience& patience) {
  Lane& lane = lanes_[partition];
  most = std::min<std::size_t>(most, ring().slots - lane.offset);
  do {
    if (stopped()) return {.stopped = true};
    // The readers keep writing that line, so it is read only when the known room runs short.
    if (lane.limit - lane.written < most) lane.limit = writable_until(ring().partition(partition));
    if (lane.limit != lane.written) {
      patience.note_progress();
      return {.count = std::min<std::size_t>(most, lane.limit - lane.written)};
    }
    if (!link_->reading_due) link_->reading_due = true;
  } while (patience.pause());
  return {.timed_out = true};
}

}  // namespace hoststream::detail
