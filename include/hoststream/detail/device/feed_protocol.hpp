// The reader's half of the feed protocol, for one thread: take records, and give their slots back.
// The host's half is runtime/feed/head.hpp.
#pragma once

#include <hoststream/detail/device/signals.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>

namespace hoststream::detail {

/// One reader of the whole GPU asks the host for requests this often.
inline constexpr u64 read_ask_nanoseconds = 50'000;
/// After this many polls in vain, a reader counts as parked.
inline constexpr u32 polls_to_park = 64;

enum class Found : Byte { nothing, records, end, stop, pause };

/// Gives `stop`, `pause` or `nothing`. The time limit of a Resident's last slice does not concern
/// readers: that slice comes only once no read would wait.
HOSTSTREAM_INLINE Found look_for_interruption(const FeedRing& ring, u64 signals) {
  const u64 reasons = reasons_to_leave(ring.owner, signals, read_ask_nanoseconds);
  if ((reasons & (request_bits | pause_bit)) == 0) return Found::nothing;
  return is_pause(reasons) ? Found::pause : Found::stop;
}

/// The newest record, if the last read of the head has brought it whole and it is the only one.
struct Carried {
  bool valid;
  u64 bytes;
};

/// The outcome of `take`. With `records`, the caller holds the lock.
struct Taking {
  Found found;
  u32 offset = 0;
  u32 count = 0;
  u64 taken = 0;  ///< With these records.
  u64 tail = 0;
  Carried carried{};
};

/// What the holder of the lock knows while it looks for records.
struct FeedView {
  Head head;
  u64 taken;
  u64 signals;
  Carried carried{};
};

/// The pause grows with the partitions, so that idle readers together read
/// the host at most 16 times a microsecond.
HOSTSTREAM_INLINE void pause_between_polls(const FeedRing& ring, u32 polls) {
  if (polls < polls_to_park) {
    pause(polls * ring.partitions);
  } else if constexpr (on_gpu) {
    pause_in_full(polls_to_park * ring.partitions +
                  load_cached(anchor_of(ring.owner).poll_nanoseconds));
  } else {
    pause(200'000);
  }
}

/// Gives the reason, if there is one, not to wait for a lock that another reader holds.
HOSTSTREAM_INLINE Found look_without_lock(const FeedRing& ring) {
  const Head head{load<Scope::device, Order::acquire>(ring.device->head)};
  const u64 signals = signals_of(ring.owner);
  const u64 own = signals_of(ring.handle, retired_bit);
  if (const Found why = look_for_interruption(ring, signals); why != Found::nothing) return why;
  if ((own & retired_bit) != 0) return (own & request_bits) != 0 ? Found::stop : Found::end;
  const bool ended = head.closed() && head.beyond(load<Scope::device>(ring.device->taken)) == 0;
  return ended ? Found::end : Found::nothing;
}

/// Takes a partition's lock and gives `records`, or gives the reason why not. Whoever waits for it
/// stays in device memory, so a partition has at most one poll on the link.
HOSTSTREAM_INLINE Found lock_feed(const FeedRing& ring, bool wait) {
  // Acquires the release in `unlock_feed`: the cell, and all that the last holder had acquired.
  const auto try_lock = [&] {
    return compare_exchange<Scope::device, Order::acquire>(ring.device->lock, ring.unlocked(),
                                                           ring.locked()) == ring.unlocked();
  };
  // A loop that polls would yield, so a reader that need not wait enters none.
  if (try_lock()) return Found::records;
  if (!wait) return look_without_lock(ring);
  for (u32 tries = 1;; tries = smaller(tries + 1, 64U)) {
    if (const Found found = look_without_lock(ring); found != Found::nothing) return found;
    pause(tries * 128);
    if (load<Scope::device>(ring.device->lock) == ring.unlocked() && try_lock())
      return Found::records;
  }
}

HOSTSTREAM_INLINE void unlock_feed(const FeedRing& ring) {
  store<Scope::device, Order::release>(ring.device->lock, ring.unlocked());
}

HOSTSTREAM_INLINE void release_slots(const FeedRing& ring, u64 tail) {
  store<Scope::device>(ring.device->tail, tail);
  // Acquired in the host's `writable_until`; protects every reader's loads of those slots.
  store<Scope::system, Order::release>(ring.host->tail, tail);
}

/// Under the lock, says whether there are records. Unless the device's copy of the head shows
/// `enough`, it reads the host's once.
HOSTSTREAM_INLINE Found look_for_records(const FeedRing& ring, FeedView& view, u32 enough) {
  if (const Found why = look_for_interruption(ring, view.signals); why != Found::nothing)
    return why;
  Head& head = view.head;
  if (head.beyond(view.taken) < enough && !head.closed()) {
    view.signals = signals_of(ring.owner);  // It travels beside the next load.
    // Acquires the release in the host's `publish_until`: the records are complete.
    const WordPair heads = acquire_pair(ring.host->heads);
    const Head second{heads.second};
    head.bits = heads.first;
    view.carried = {head.beyond(view.taken) == 1 && second.beyond(view.taken) == 1,
                    u64{second.carried()} << 32 | head.carried()};
    if (head.closed()) {
      // A stop that came before the close must not pass for a clean end, here or in `lock_feed`.
      // If the host's word has gone to a later channel, `signals_of` gives a cancel.
      const Word& on_host = anchor_of(ring.owner).status->requests;
      u64 requests = relay_requests(ring.owner, load<Scope::system, Order::acquire>(on_host));
      requests |= signals_of(ring.owner) & request_bits;
      store<Scope::device, Order::release>(ring.device->head, head.bits);
      if (requests != 0) return Found::stop;
    } else {
      store<Scope::device>(ring.device->head, head.bits);
    }
  }
  if (head.beyond(view.taken) != 0) return Found::records;
  return head.closed() ? Found::end : Found::nothing;
}

/// Under the lock, polls the host until there are records, or there is a reason not to.
HOSTSTREAM_INLINE Found await_records(const FeedRing& ring, FeedView& view, u32 enough, bool wait) {
  Found found = look_for_records(ring, view, enough);
  if (found != Found::nothing || !wait) return found;
  for (u32 polls = 1; found == Found::nothing; polls = smaller(polls + 1, polls_to_park + 1)) {
    if (polls == polls_to_park) store<Scope::system>(ring.host->parked, view.taken + 1);
    pause_between_polls(ring, polls);
    found = look_for_records(ring, view, 1);
  }
  // A short slice may end before those polls do, and the next launch will wait here again.
  if (found == Found::pause) store<Scope::system>(ring.host->parked, view.taken + 1);
  return found;
}

/// How a reader will copy what it takes.
enum class Copying : Byte {
  in_one_piece,  ///< The records must lie side by side, and fewer will do as well.
  one_a_lane     ///< They may cross the ring's end. A lane without one would have to wait.
};

/// Finds up to `most` records. The caller copies them, and calls `give_back`.
HOSTSTREAM_INLINE Taking take(const FeedRing& ring, u32 most, bool wait,
                              Copying copying = Copying::in_one_piece) {
  if (const Found locked = lock_feed(ring, wait); locked != Found::records) return {locked};
  // Nothing branches between these loads, so they all travel together.
  const u64 taken = load<Scope::device>(ring.device->taken);
  const u64 tail = load<Scope::device>(ring.device->tail);
  const auto offset = static_cast<u32>(load<Scope::device>(ring.device->offset));
  FeedView view{{load<Scope::device>(ring.device->head)}, taken, signals_of(ring.owner)};
  if ((signals_of(ring.handle, retired_bit) & retired_bit) != 0) {
    // The host may have given the lock to a later feed by now, and then this does nothing.
    compare_exchange<Scope::device>(ring.device->lock, ring.locked(), ring.unlocked());
    return {look_without_lock(ring)};
  }
  const Found found = await_records(ring, view, copying == Copying::one_a_lane ? most : 1, wait);
  if (found != Found::records) {
    if (found == Found::end && tail != taken) release_slots(ring, taken);
    unlock_feed(ring);
    return {found};
  }
  if (copying == Copying::in_one_piece) most = smaller(most, ring.slots - offset);
  const u32 count = smaller(most, view.head.beyond(taken));
  return {found, offset, count, taken + count, tail, view.carried};
}

/// How long a read may wait.
struct Timeout {
  u64 nanoseconds;
};

/// Finds records as the other `take` does, but waits no longer than `timeout`. A wait that a pause
/// interrupts goes on in the next slice, so that a timeout may be longer than a slice.
HOSTSTREAM_INLINE Taking take(const FeedRing& ring, u32 most, Timeout timeout) {
  constexpr u64 low_bits = 0xffff;
  const u64 count = load<Scope::device>(ring.device->taken) & low_bits;
  const u64 kept = load<Scope::device>(ring.device->waiting_since);
  const bool resumes = kept != 0 && (kept & low_bits) == count;
  const u64 since = resumes ? kept | low_bits : steady_clock();
  Taking taking{};
  for (u32 polls = 1;; polls = smaller(polls + 1, polls_to_park)) {
    taking = take(ring, most, false);
    const u64 now = steady_clock();
    if (taking.found != Found::nothing || now - smaller(since, now) >= timeout.nanoseconds) break;
    pause_between_polls(ring, polls);
  }
  const u64 to_keep = taking.found == Found::pause ? (since & ~low_bits) | count : 0;
  if (to_keep != kept) {
    visit<true>(ring.handle, [&] { store<Scope::device>(ring.device->waiting_since, to_keep); });
  }
  return taking;
}

HOSTSTREAM_INLINE void give_back(const FeedRing& ring, const Taking& taking) {
  store<Scope::device>(ring.device->offset, u64{ring.wrapped(taking.offset + taking.count)});
  store<Scope::device>(ring.device->taken, taking.taken);
  if (taking.taken - taking.tail > ring.lag()) release_slots(ring, taking.taken);
  store<Scope::system>(ring.host->taken, taking.taken);
  unlock_feed(ring);
}

}  // namespace hoststream::detail
