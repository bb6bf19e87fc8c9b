// The producer's half of the protocol, for one thread: claim, wait for room, commit.
// The host's half is runtime/ring/commits.hpp.
#pragma once

#include <hoststream/detail/layout.hpp>
#include <hoststream/detail/platform.hpp>
#include <hoststream/push_result.hpp>

namespace hoststream::detail {

/// Passes requests just read from the host on to all other producers.
template <class AnyRing>
HOSTSTREAM_INLINE u64 relay_requests(const AnyRing& ring, u64 requests) {
  if (requests != 0) fetch_or<Scope::device>(ring.channel->signals, requests);
  return requests;
}

/// Returns once `word` holds a level of at least `goal`. One caller at a time runs `raise`, which
/// returns the new level, so that a crowd crosses the link once. The lowest bit is the lock.
template <class Raise>
HOSTSTREAM_INLINE void reach(Word& word, u64 goal, Raise raise) {
  for (;;) {
    const u64 seen = load<Scope::device, Order::acquire>(word);
    if (seen >> 1 >= goal) return;
    if ((seen & 1) == 0 && replace<Scope::device, Order::acquire>(word, seen, seen | 1)) {
      // Acquired above; orders the stores of one `raise` before those of the next.
      store<Scope::device, Order::release>(word, u64{raise()} << 1);
    } else {
      pause(400);
    }
  }
}

/// Counts lost records, and returns once a store to the host's word has included them.
HOSTSTREAM_INLINE void count_lost(Tally& tally, Word& on_host, u32 records) {
  const u64 total = fetch_add<Scope::device>(tally.count, u64{records}) + records;
  reach(tally.reported, total, [&] {
    const u64 latest = load<Scope::device>(tally.count);
    store<Scope::system>(on_host, latest);
    return latest;
  });
}

/// Under `drop`, decides whether a claim may be made, since a claim cannot be undone. A claim that
/// is admitted never waits for the consumer. Credits protect no data, so all is relaxed.
HOSTSTREAM_INLINE PushResult admit(const Ring& ring, Cursor stride) {
  PartitionCell& cell = *ring.cell;
  for (bool refreshed = false;; refreshed = true) {
    if ((load<Scope::device>(ring.channel->signals) & cancel_bit) != 0) {
      return PushResult::cancelled;
    }
    const Cursor limit = ring.room(load<Scope::device>(cell.known_tail));
    // Looking first keeps a crowd's failed attempts from using up the credits for ever.
    if (within(load<Scope::device>(cell.credits) + stride, limit)) {
      if (within(fetch_add<Scope::device>(cell.credits, stride) + stride, limit)) {
        return PushResult::ok;
      }
      fetch_add<Scope::device>(cell.credits, 0 - stride);
    }
    if (refreshed) return PushResult::dropped;
    const u64 next = (load<Scope::device>(cell.refreshes) >> 1) + 1;
    reach(cell.refreshes, next, [&] {
      const u64 requests = load<Scope::system>(ring.host->requests);
      store<Scope::device>(cell.known_tail, load<Scope::system>(ring.words->tail));
      relay_requests(ring, requests);
      return next;
    });
  }
}

/// Moves the gate past `end`, or returns early on a cancel. Only the one claim that straddles
/// `gate` calls this, so one thread polls the host, and the gate has one writer at a time.
HOSTSTREAM_INLINE void open_gate(const Ring& ring, Cursor gate, Cursor end) {
  Cursor tail = 0;
  u32 waits = 0;
  for (;; pause(smaller(++waits, 64U) * 64)) {
    const u64 requests = load<Scope::system>(ring.host->requests);
    // Acquires the host's release of the tail: its reads of the slots precede our writes.
    tail = load<Scope::system, Order::acquire>(ring.words->tail);
    if ((relay_requests(ring, requests) & cancel_bit) != 0) return;
    if (within(end, ring.room(tail))) break;
    if (waits == 0) store<Scope::system>(ring.words->blocked, u64{1});
    if (ring.poll_microseconds != 0) pause_in_full(ring.poll_microseconds * 1000);
  }
  if (waits != 0) store<Scope::system>(ring.words->blocked, u64{0});

  // The host searches up to the horizon on every drain, so it stays near unless traffic is heavy:
  // room for eight backlogs, but no more than the slots, and never behind the old gate.
  const u32 backlog = ticket(load<Scope::device>(ring.cell->cursor)) - ticket(tail);
  u32 horizon = ticket(tail) + smaller(ring.slots(), min_window + 8 * smaller(backlog, max_slots));
  if (not_after(horizon, ticket(gate))) horizon = ticket(gate);
  store<Scope::system>(ring.words->horizon, u64{horizon});
  // Acquired in `claim`; hands on the acquire above, and puts the horizon before later commits.
  store<Scope::device, Order::release>(ring.cell->gate,
                                       make_cursor(horizon, position(ring.room(tail))));
}

/// How long the link needs, at the least, to carry what was claimed between `gate` and `start`.
HOSTSTREAM_INLINE u32 nanoseconds_behind(Cursor gate, Cursor start, u32 record_bytes) {
  const u32 records = position(start) - position(gate);
  const u32 bytes = not_after(0, records) ? smaller(records, 1U << 19) * record_bytes : 0;
  return smaller(256 + bytes / 64, 16'000U);
}

struct Claim {
  PushResult result;
  Cursor start;
  u64 signals;  ///< ChannelCell::signals, as read on the way.
};

/// Reserves `length` places in the ring, no more than the capacity; if it is dropped, `lost`
/// records are counted. If the result is `ok`, the caller may write there and must then commit.
HOSTSTREAM_INLINE Claim claim(const Ring& ring, u32 length, u32 lost, u32 record_bytes) {
  const Cursor stride = step(length);
  if (ring.drops) {
    const PushResult admitted = admit(ring, stride);
    if (admitted == PushResult::dropped) count_lost(ring.cell->dropped, ring.words->dropped, lost);
    if (admitted != PushResult::ok) return {admitted, 0, 0};
  }
  const Cursor start = fetch_add<Scope::device>(ring.cell->cursor, stride);
  for (;;) {
    // Neither load depends on the add, so the three travel together.
    const u64 signals = load<Scope::device>(ring.channel->signals);
    const Cursor gate = load<Scope::device, Order::acquire>(ring.cell->gate);
    if ((signals & cancel_bit) != 0) {
      fetch_add<Scope::device>(ring.cell->abandoned, stride);
      return {PushResult::cancelled, 0, 0};
    }
    if (within(start + stride, gate)) return {PushResult::ok, start, signals};
    if (within(start, gate)) {
      open_gate(ring, gate, start + stride);
    } else {
      pause(nanoseconds_behind(gate, start, record_bytes));
    }
  }
}

/// Publishes a claim whose records have been written.
HOSTSTREAM_INLINE void commit(const Ring& ring, Cursor start, u32 count, u32 padding) {
  const auto word = CommitWord::of(ring.lap(ticket(start)), position(start), count, padding);
  // Acquired by the host's `committed`; protects the records and all that was written before them.
  store<Scope::system, Order::release>(ring.commit_word(ticket(start)), word.bits);
}

}  // namespace hoststream::detail
