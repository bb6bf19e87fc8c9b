// The gate: the device's copy of how far claims may reach, and how producers move it.
#pragma once

#include <hoststream/detail/device/signals.hpp>
#include <hoststream/detail/device/waiting.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/detail/wire/packet.hpp>

namespace hoststream::detail {

/// Reads the host's tail once, and gives the gate that it allows. The caller has the lock.
HOSTSTREAM_INLINE Cursor next_gate(const Ring& ring, Cursor gate) {
  DeviceControl& control = *ring.device;
  const u64 requests = load<Scope::system>(ring.status->requests);
  // Acquires the host's release of the tail: its reads of the slots precede our writes.
  const Cursor tail = load<Scope::system, Order::acquire>(ring.host->tail);
  if ((relay_requests(ring, requests) & cancel_bit) != 0) return gate;
  store<Scope::device>(control.known_tail, tail);
  const Cursor cursor = load<Scope::device>(*ring.cursor);
  const u32 blocked = within(cursor, ring.room(tail)) ? 0 : 1;
  if (blocked != static_cast<u32>(load<Scope::device>(control.blocked))) {
    store<Scope::device>(control.blocked, u64{blocked});
    store<Scope::system>(ring.host->blocked, u64{blocked});
  }

  // The host searches up to the horizon on every drain, so it stays near unless traffic is heavy:
  // room for eight backlogs, but no more than the slots, and never behind the old gate.
  const u32 backlog = ticket(cursor) - ticket(tail);
  const u32 wanted = smaller(ring.slots(), min_window + 8 * smaller(backlog, max_slots));
  const u32 granted = tickets_left(tail, gate);
  const u32 horizon = ticket(tail) + (wanted > granted ? wanted : granted);
  const u32 limit = position(ring.room(tail));
  if (wanted > granted) store<Scope::system>(ring.host->horizon, u64{horizon});
  if (wanted > granted || limit != position(gate)) {
    store<Scope::device>(control.excused_at, u64{short_time()});
  }
  return make_cursor(horizon, limit) & ~gate_lock;
}

/// Moves the gate unless another thread is doing so. It never waits, and needs no claim.
HOSTSTREAM_INLINE bool try_move_gate(const Ring& ring) {
  DeviceControl& control = *ring.device;
  // Acquires the release below: each mover's stores precede those of the next.
  const Cursor gate = fetch_or<Scope::device, Order::acquire>(control.gate, gate_lock);
  if ((gate & gate_lock) != 0) return false;
  const Cursor moved = next_gate(ring, gate);
  // Acquired in `await_fresh_tail`; protects `known_tail`.
  if (ring.drops) fetch_add<Scope::device, Order::release>(control.tail_reads, u64{1});
  // Acquired in `claim`; hands on the tail's acquire, and puts the horizon before later commits.
  store<Scope::device, Order::release>(control.gate, moved);
  return true;
}

/// Under `drop`: returns once a read of the host's tail has ended. A crowd shares one.
HOSTSTREAM_INLINE void await_fresh_tail(const Ring& ring, Patience patience) {
  DeviceControl& control = *ring.device;
  const auto before = static_cast<u32>(load<Scope::device>(control.tail_reads));
  repeat_until([&] {
    const bool locked = (load<Scope::device>(control.gate) & gate_lock) != 0;
    const auto reads = static_cast<u32>(load<Scope::device, Order::acquire>(control.tail_reads));
    if (reads != before || (!locked && try_move_gate(ring))) return true;
    patience.pause(400);
    return false;
  });
}

inline constexpr int tickets_left_at_early_move = min_window - min_window / 4;

/// True for the claim that leaves half of the ring before `gate`, and for the one that leaves three
/// quarters of the smallest window. These move the gate on before anybody has to wait at it.
HOSTSTREAM_INLINE bool moves_gate_early(const Ring& ring, Cursor gate, Cursor start, u32 length) {
  return position(gate) - position(start) - ring.capacity / 2 < length ||
         tickets_left(start, gate) == tickets_left_at_early_move;
}

/// True if more than half of the ring's records lie between `start` and `gate`.
HOSTSTREAM_INLINE bool in_first_half(const Ring& ring, Cursor gate, Cursor start) {
  return static_cast<int>(position(gate) - position(start)) > static_cast<int>(ring.capacity / 2);
}

/// True if a claim of one record comes before both early moves, which also puts it within the gate.
HOSTSTREAM_INLINE bool before_early_moves(const Ring& ring, Cursor gate, Cursor start) {
  // A small ring never has that many tickets left. A claim may take two, if its position carries.
  const int fewest = ring.slots() < min_window ? 1 : tickets_left_at_early_move;
  return all_true(in_first_half(ring, gate, start), tickets_left(start, gate) > fewest);
}

/// If the oldest claim in the ring is committed, all who wait for room wait for the host, and not
/// for a lane that one of them holds up. That excuses their holding. The caller has a claim.
HOSTSTREAM_INLINE void excuse_waiters(const Ring& ring) {
  DeviceControl& control = *ring.device;
  const u32 now = short_time();
  if (recent(load<Scope::device>(control.excused_at), now, hold_nanoseconds / 4)) return;
  const u32 oldest = ticket(load<Scope::device>(control.known_tail));
  bool committed = tag_of(load<Scope::system>(ring.commit_word(oldest))) == ring.lap(oldest);
  if (!committed && ring.packet_words != 0) {
    const u64 first_word = load<Scope::system>(*ring.packet(oldest, ring.packet_words));
    committed = tag_of(first_word) == ring.packet_lap(oldest);
  }
  if (committed) store<Scope::device>(control.excused_at, u64{now});
}

}  // namespace hoststream::detail
