#include "feed/writing.hpp"

#include <algorithm>
#include <cstring>
#include <hoststream/error.hpp>
#include <stdexcept>

#include "feed/head.hpp"
#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

/// A long span is published in pieces, so that readers start before it has all been copied.
constexpr std::size_t piece_bytes = 64 << 10;

void require_unset(const FeedOptions& options, const Settings& channel) {
  const auto leave_unset = [](bool differs, const char* option) {
    require(!differs, option, "set", "none, since a feed made from a channel takes the channel's");
  };
  leave_unset(options.backend && options.backend != channel.backend, "backend");
  leave_unset(options.device && options.device != channel.device, "device");
  leave_unset(options.stall_timeout && options.stall_timeout != channel.stall_timeout,
              "stall_timeout");
  leave_unset(options.on_stall != nullptr, "on_stall");
}

}  // namespace

/// One call's waiting. A call that does not wait never reads the clock.
class FeedWriting::Patience {
 public:
  Patience(Doorbell& bell, Seconds timeout) : bell_(bell), timeout_(timeout) {}

  [[nodiscard]] Seconds timeout() const { return timeout_; }
  /// Pauses, unless the time is up.
  bool pause() {
    if (!(timeout_ > Seconds(0))) return false;
    if (!waiting_) waiting_.emplace(bell_);
    const Seconds left = timeout_ - waiting_->since.elapsed();
    if (left > Seconds(0)) waiting_->waiter.pause_for_caller(std::min(left, short_nap));
    return left > Seconds(0);
  }
  void note_progress() {
    if (waiting_) waiting_->waiter.reset();
  }

 private:
  struct Waiting {
    explicit Waiting(Doorbell& bell) : waiter(bell) {}
    Waiter waiter;
    Stopwatch since;
  };

  Doorbell& bell_;
  Seconds timeout_;
  std::optional<Waiting> waiting_;
};

/// Passes a turn on, unless it is kept.
class FeedWriting::Turn : Immovable {
 public:
  Turn(FeedWriting& feed, u32 partition) : feed_(&feed), partition_(partition) {}
  ~Turn() {
    if (feed_ != nullptr) feed_->pass_turn(partition_);
  }
  void keep() { feed_ = nullptr; }

 private:
  FeedWriting* feed_;
  u32 partition_;
};

/// A place in the queue for a turn. Without one, a busy writer would starve the others.
class FeedWriting::Place : Immovable {
 public:
  Place(FeedWriting& feed, u32 partition)
      : state_(feed.states_[partition]), counted_(feed.port_->queued(partition)) {
    const std::scoped_lock lock(state_.queue_mutex);
    state_.queue.push_back(this);
  }
  ~Place() {
    const std::scoped_lock lock(state_.queue_mutex);
    std::erase(state_.queue, this);
  }
  [[nodiscard]] bool is_first() const {
    const std::scoped_lock lock(state_.queue_mutex);
    return state_.queue.front() == this;
  }

 private:
  WriteState& state_;
  Counted counted_;
};

FeedWriting::FeedWriting(std::size_t record_bytes, const FeedOptions& options,
                         std::shared_ptr<Core> channel)
    : core_(std::move(channel)) {
  require_sizes(record_bytes, options.capacity_bytes, options.partitions, max_feed_partitions);
  const FeedConfig config(record_bytes, options);
  states_ = std::vector<WriteState>(config.partitions);
  if (core_) {
    require_unset(options, core_->settings());
    core_->lifecycle().drop_spent_ports();  // This feed may then get the memory of one of them.
    port_ = std::make_shared<FeedPort>(*core_, config, core_->lifecycle().signals());
    core_->lifecycle().add(port_);
  } else {
    const Options defaults;
    core_ = std::make_shared<Core>(
        Settings("a feed", options.backend.value_or(defaults.backend), options.device,
                 options.stall_timeout.value_or(defaults.stall_timeout), options.on_stall));
    port_ = std::make_shared<FeedPort>(*core_, config, std::nullopt);
    core_->start(port_, [&] { port_->open(); });
  }
}

void FeedWriting::shut_down() noexcept {
  if (stands_alone()) core_->shut_down();
  close();
  port_->orphan();
  core_->lifecycle().drop_spent_ports();
}

RawReader FeedWriting::reader(std::optional<int> partition) {
  u64 handle = ring().handle;
  if (partition)
    handle = with_feed_partition(handle, validated_partition(*partition, ring().partitions));
  if (const std::string why =
          core_->device().is_gpu() && !port_->closed() ? why_launches_block() : "";
      !why.empty()) {
    throw Error(message("an open feed cannot be read ", why,
                        ": the launch would wait for the kernel, and the kernel for records. "
                        "There, write what fits and close the feed before you call reader()."));
  }
  port_->expect_reading();
  return {port_->storage().reader_ring(), handle};
}

WriteResult FeedWriting::write(const void* records, std::size_t count, u32 partition,
                               Seconds timeout) {
  Patience patience(turn_passed_, timeout);
  if (const WriteResult refused = take_turn(partition, patience); !refused) return refused;
  const Turn turn(*this, partition);
  const std::size_t size = port_->storage().record_bytes();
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
    if (!try_publish(partition, room.count)) {
      if (!core_->ending().has_begun()) refuse();
      return {.count = done, .stopped = true};
    }
    done += room.count;
  }
  return {.count = count};
}

WriteResult FeedWriting::reserve(std::size_t most, u32 partition, Seconds timeout) {
  if (most == 0)
    throw std::invalid_argument(message("cannot reserve 0 records; allowed: 1 or more"));
  Patience patience(turn_passed_, timeout);
  if (const WriteResult refused = take_turn(partition, patience); !refused) return refused;
  Turn turn(*this, partition);
  const WriteResult room = await_room(partition, most, patience);
  if (room) turn.keep();
  return room;
}

Byte* FeedWriting::next_slot(u32 partition) const {
  const std::size_t size = port_->storage().record_bytes();
  return ring().partition(partition).data + states_[partition].offset * size;
}

void FeedWriting::publish(u32 partition, std::size_t count) {
  if (!try_publish(partition, count)) refuse();
}

bool FeedWriting::try_publish(u32 partition, std::size_t count) {
  WriteState& state = states_[partition];
  const std::size_t size = port_->storage().record_bytes();
  u64 newest = 0;
  if (size <= max_carried_bytes)
    std::memcpy(&newest, next_slot(partition) + (count - 1) * size, size);
  if (!publish_until(ring().host[partition], state.written + count, newest)) return false;
  state.written += count;
  state.offset = state.offset + count == ring().slots ? 0 : state.offset + count;
  return true;
}

void FeedWriting::pass_turn(u32 partition) noexcept {
  states_[partition].turn.store(0, std::memory_order_release);
  if (port_->queued(partition) != 0) turn_passed_.ring();
}

void FeedWriting::refuse() const {
  if (port_->closed())
    throw std::logic_error(message("cannot write to a feed that has been closed"));
  throw Error(message("cannot write to a feed whose readers have ended. The kernel has exited, ",
                      "or its channel was closed without the kernel's stream."));
}

/// True after a stop or a cancel, or once the channel winds down. Every other reason not to write
/// throws.
bool FeedWriting::stopped() const {
  const Lifecycle& lifecycle = core_->lifecycle();
  const u64 told =
      load<Scope::system, Order::acquire>(port_->storage().owners_status().requests) & request_bits;
  if (told == 0 && !port_->closed() && !lifecycle.requested(Request::stop)) return false;
  lifecycle.rethrow();
  if (!lifecycle.requested(Request::stop) && !core_->ending().has_begun()) refuse();
  return true;
}

WriteResult FeedWriting::take_turn(u32 partition, Patience& patience) {
  if (stopped()) return {.stopped = true};
  const u64 self = this_thread_number();
  port_->note_writer(self);
  WriteState& state = states_[partition];
  if (state.turn == self && patience.timeout() >= forever) {
    throw std::logic_error(message("this thread holds a reservation of partition ", partition,
                                   ", and would wait for itself. Commit or destroy it first."));
  }
  const auto taken = [&] {
    u64 nobody = 0;
    return state.turn.compare_exchange_strong(nobody, self);
  };
  if (port_->queued(partition) == 0 && taken()) return {};
  // A call that cannot wait must not queue, or such calls would keep each other from a free turn.
  if (!(patience.timeout() > Seconds(0))) return {.timed_out = true};

  const Place place(*this, partition);
  while (patience.pause()) {
    if (stopped()) return {.stopped = true};
    if (place.is_first() && taken()) return {};
  }
  return {.timed_out = true};
}

WriteResult FeedWriting::await_room(u32 partition, std::size_t most, Patience& patience) {
  WriteState& state = states_[partition];
  most = std::min<std::size_t>(most, ring().slots - state.offset);
  do {
    if (stopped()) return {.stopped = true};
    // The readers keep writing that line, so it is read only when the known room runs short.
    if (state.limit - state.written < most)
      state.limit = writable_until(ring().partition(partition));
    if (state.limit != state.written) {
      patience.note_progress();
      return {.count = std::min<std::size_t>(most, state.limit - state.written)};
    }
    port_->expect_reading();
  } while (patience.pause());
  return {.timed_out = true};
}

}  // namespace hoststream::detail
