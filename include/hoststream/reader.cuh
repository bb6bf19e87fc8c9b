// The device side of a feed. It also compiles with a plain C++ compiler, for the CPU backend.
#pragma once

#include <hoststream/detail/device/copy.hpp>
#include <hoststream/detail/device/feed_protocol.hpp>
#include <hoststream/detail/device/members.hpp>
#include <hoststream/portable.hpp>
#include <hoststream/record.hpp>

namespace hoststream {

template <class T>
class Feed;

/// The result of a read from a feed. It converts to true if the read brought at least one record.
struct ReadResult {
  /// How many records were read.
  unsigned count = 0;
  /// Is true if the reader should leave its loop. Either the feed is closed and the partition is
  /// empty, or `stopped` is true too.
  bool ended = false;
  /// Is true if a stop, a cancel, a failure or the end of a Resident's time slice ended the read.
  /// Records may be left in the feed. `ended` is true too.
  bool stopped = false;
  /// Is true if the kernel runs under a Resident, and must leave only because its time slice has
  /// ended. The next launch will read on from here. `ended` and `stopped` are true too.
  bool paused = false;

  HOSTSTREAM_HOST_DEVICE constexpr explicit operator bool() const { return count != 0; }
};

/// Reads, inside a kernel, the records that the host writes to a Feed. Pass it to the kernel by
/// value.
///
///     while (const auto got = in.read(cg::this_thread_block(), rows, 256)) use(rows, got.count);
///
/// The records of each partition, which is one of the feed's rings, are handed out in order and
/// once each. Any number of threads and groups may read the same partition, and they take turns. A
/// later launch goes on where the last one left off.
///
/// A reader owns nothing and may outlive its feed. Reads return `stopped` if the reader is
/// default-constructed, or if a CPU feed's reader is used in a kernel. Using a CUDA feed's reader
/// on the host throws std::logic_error.
template <class T>
class Reader {
  static_assert(detail::CheckedRecord<T>::valid);
  static_assert(!detail::is_message<T>, "a feed carries records of one size");

 public:
  Reader() = default;

  /// Rebuilds a reader from the result of `handle()`. Call it where the reader will read, which for
  /// a CUDA feed is inside the kernel. If the feed has another record size, or was built with
  /// another version of the memory layout, the feed fails with an error that says so.
  HOSTSTREAM_INLINE explicit Reader(unsigned long long handle) {
    using namespace detail;
    if (!leads_to(handle, feed_kind | sizeof(T))) return;
    const Visitor<> visitor(handle);
    const u64 signals = signals_of<Order::acquire>(
        handle, retired_bit | ((handle & handle_has_channel) != 0 ? 0 : request_bits));
    if ((signals & retired_bit) == 0) {
      all_ = static_cast<FeedAnchor&>(anchor_of(handle)).ring;
      handle_ = handle;
    } else {
      all_.partitions = 1;
      if ((signals & request_bits) == 0) if_unusable_ = Found::end;
    }
  }

  /// Returns this reader as one integer, for kernels that cannot take a struct.
  HOSTSTREAM_INLINE unsigned long long handle() const { return handle_; }

  /// Returns how many partitions the feed has.
  HOSTSTREAM_INLINE unsigned partitions() const { return all_.partitions; }

  /// Returns a reader of partition `index % partitions()`. If no partition has been chosen, block b
  /// reads partition `b % partitions()`. On the CPU backend, a thread must choose one if there are
  /// several.
  [[nodiscard]] HOSTSTREAM_INLINE Reader partition(unsigned index) const {
    if (handle_ == 0) return *this;
    return {all_, detail::with_feed_partition(all_.handle, index % all_.partitions)};
  }

  /// Waits for the next record and copies it to `record`, or returns `ended` if none will come. Any
  /// thread may call it, however divergent its warp is. It is a system-scope acquire: this thread
  /// sees all that the host wrote before it wrote the record.
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult read(T& record) const {
    return read_one(record, true);
  }

  /// Waits for at least one record, or for the end, and copies up to `most` records to `into`,
  /// which is usually shared memory. `most` must be 1 or more. This is the fast way to read. The
  /// group is a block, a tile, a coalesced group or SingleThread. All its threads call with the
  /// same arguments, and get the same result. The call starts and ends with a barrier.
  template <class Group>
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult read(const Group& group, T* into,
                                                  unsigned most) const {
    return read_many(detail::Members<Group>(group), into, most, true);
  }

  /// Reads one record without waiting. It brings none if no record is there, or if another reader
  /// of the partition is in a call.
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult try_read(T& record) const {
    return read_one(record, false);
  }
  /// Reads up to `most` records with a group, as `read` does, but without waiting. It brings none
  /// if no record is there, or if another reader of the partition is in a call.
  template <class Group>
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult try_read(const Group& group, T* into,
                                                      unsigned most) const {
    return read_many(detail::Members<Group>(group), into, most, false);
  }

  /// Reads one record as `read` does, but waits no longer than `nanoseconds`. After a timeout it
  /// brings no record, and `ended` is false. Under a Resident, the wait goes on from one time slice
  /// to the next. A partition remembers only one such wait, so its readers must then all use the
  /// same timeout.
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult read_for(unsigned long long nanoseconds,
                                                      T& record) const {
    return read_for(nanoseconds, SingleThread{}, &record, 1);
  }
  /// Reads up to `most` records with a group, as `read` does, but waits no longer than
  /// `nanoseconds`. After a timeout it brings no record, and `ended` is false. Under a Resident,
  /// all readers of a partition must use the same timeout.
  template <class Group>
  [[nodiscard]] HOSTSTREAM_INLINE ReadResult read_for(unsigned long long nanoseconds,
                                                      const Group& group, T* into,
                                                      unsigned most) const {
    return read_many(detail::Members<Group>(group), into, most, detail::Timeout{nanoseconds});
  }

 private:
  friend class Feed<T>;
  using Found = detail::Found;

  HOSTSTREAM_INLINE Reader(const detail::FeedRing& all, unsigned long long handle)
      : all_(all), handle_(handle) {}

  HOSTSTREAM_INLINE bool usable() const { return detail::usable_here(handle_); }

  HOSTSTREAM_INLINE detail::FeedRing ring() const {
    if (all_.partitions == 1) return all_;
    const unsigned chosen = detail::chosen_feed_partition(handle_);
    return all_.partition(chosen != 0 ? chosen - 1 : detail::own_partition(all_.partitions));
  }

  HOSTSTREAM_INLINE static ReadResult answer(Found found, unsigned count) {
    return {count, found >= Found::end, found >= Found::stop, found == Found::pause};
  }

  /// A small record can travel with the head, the count of records that the host has written. If
  /// one has, this copies it and returns true. Only the thread that leads a read can have one.
  HOSTSTREAM_INLINE static bool take_carried(const detail::Taking& taking, T& record) {
    if constexpr (sizeof(T) <= detail::max_carried_bytes) {
      if (!taking.carried.valid || taking.count == 0) return false;
      memcpy(detail::bytes_of(record), &taking.carried.bytes, sizeof(T));
    }
    return sizeof(T) <= detail::max_carried_bytes;
  }

  /// Lanes that call together take their records together. If there are too few, those that have
  /// one are free to return while the others wait.
  HOSTSTREAM_INLINE ReadResult read_one(T& record, bool wait) const {
    if (!usable()) return answer(if_unusable_, 0);
    const detail::FeedRing from = ring();
    if (detail::Lanes::alone()) {  // Spares the latency of the votes and branches.
      detail::OneLane lane;
      return serve_lanes(from, lane, record, wait);
    }
    detail::Lanes lanes = detail::Lanes::sharing(from.device);
    ReadResult got = serve_lanes(from, lanes, record, wait);  // A loop would yield at once.
    while (wait && !got && !got.ended) got = serve_lanes(from, lanes, record, wait);
    return got;
  }

  /// Gives a record each to as many of `lanes` as possible, lowest first. For a lane that gets
  /// none, `lanes` is afterwards the set of those that got none.
  template <class L>
  HOSTSTREAM_INLINE static ReadResult serve_lanes(const detail::FeedRing& from, L& lanes, T& record,
                                                  bool wait) {
    using namespace detail;
    Taking taking{};
    lanes.sync();  // Each lane's earlier reads precede this one.
    if (lanes.leads()) taking = take(from, lanes.size(), wait, Copying::one_a_lane);
    lanes.sync();  // The leader's acquire precedes each lane's loads.
    const u32 outcome = lanes.from_leader(taking.count << 3 | static_cast<u32>(taking.found));
    const u32 count = outcome >> 3;
    if (count == 0) return answer(static_cast<Found>(outcome), 0);

    const u32 offset = from.wrapped(lanes.from_leader(taking.offset) + lanes.rank());
    const bool served = lanes.rank() < count;
    if (served && !take_carried(taking, record)) {
      load_record(record, from.data + offset * sizeof(T));
    }
    lanes.sync();  // Each lane's loads precede the leader's release.
    if (lanes.leads()) give_back(from, taking);
    lanes.sync();  // No lane finds the lock still taken in its next call.
    if (served) return answer(Found::records, 1);
    lanes = lanes.without_first(count);
    return answer(Found::nothing, 0);
  }

  /// `wait` says whether to wait, or is a Timeout.
  template <class Members, class Wait>
  HOSTSTREAM_INLINE ReadResult read_many(const Members& members, T* into, unsigned most,
                                         Wait wait) const {
    using namespace detail;
    // Members may disagree on this, if they rebuilt their readers while the feed was going.
    const bool alive = usable();
    // Without this barrier, a member in a read of its own would wait for our lock for ever.
    if (!members.gather(alive ? all_.owner : 0)) return answer(Found::stop, 0);
    const FeedRing from = alive ? ring() : all_;
    Taking taking{if_unusable_};
    if (alive && members.leads()) taking = take(from, most, wait);
    const u32 to_copy = take_carried(taking, *into) ? 0 : taking.count;
    // Its barrier puts the leader's acquire before the copy. The lowest bit says whether the rest
    // of the word tells of records, or why there are none.
    const u64 shared = members.from_leader(taking.found == Found::records
                                               ? u64{taking.offset} << 32 | to_copy << 1 | 1
                                               : static_cast<u64>(taking.found) << 1);
    u32 count = static_cast<u32>(shared) >> 1;
    if ((shared & 1) == 0) return answer(static_cast<Found>(count), 0);
    load_records(members, into, from.data + (shared >> 32) * sizeof(T), count);
    // With nothing to copy, the leader has the one record that came with the head.
    if (count == 0) count = smaller(most, 1U);
    members.sync();  // Each member's loads precede the leader's release.
    if (members.leads()) give_back(from, taking);
    return answer(Found::records, count);
  }

  detail::FeedRing all_{};
  unsigned long long handle_ = 0;
  Found if_unusable_ = Found::stop;
};

}  // namespace hoststream
