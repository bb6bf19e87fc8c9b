// The producer's half of the protocol, for one thread: claim, wait for room, commit.
// The host's half is runtime/channel/commits.hpp.
#pragma once

#include <hoststream/detail/device/gate.hpp>
#include <hoststream/detail/device/visit.hpp>
#include <hoststream/push_result.hpp>

namespace hoststream::detail {

/// For whom a thread makes a claim. It matters only if the claim has to wait.
struct Claimant {
  Manner manner = Manner::as_a_warp;
  /// If the claim is for a stage: where the threads that wait for the stage find their excuse.
  Shared<u32>* excused_at = nullptr;
};

/// Counts lost records, and returns once a store to the host's word has included them. One thread
/// at a time stores the count for all, so that a crowd crosses the link once.
HOSTSTREAM_INLINE void count_lost(const Ring& ring, Tally& tally, Word& on_host, u32 records,
                                  Claimant who) {
  const u64 total = fetch_add<Scope::device>(tally.count, u64{records}) + records;
  Patience patience(*ring.anchor, who.manner);
  repeat_until([&] {
    const u64 seen = load<Scope::device, Order::acquire>(tally.reported);
    if (seen >> 1 >= total) return true;
    if ((seen & 1) != 0 ||
        !replace<Scope::device, Order::acquire>(tally.reported, seen, seen | 1)) {
      patience.pause(400);
      return false;
    }
    const u64 latest = load<Scope::device>(tally.count);
    store<Scope::system>(on_host, latest);
    // Acquired above; orders one store to the host before the next.
    store<Scope::device, Order::release>(tally.reported, latest << 1);
    return true;
  });
}

/// Looks for a cancel. Under `drop`, it then takes credits for a claim, if the last known tail
/// leaves room for it. Credits protect no data, so all is relaxed.
HOSTSTREAM_INLINE PushResult take_credits(const Ring& ring, Cursor stride) {
  DeviceControl& control = *ring.device;
  const u64 signals = load<Scope::device>(ring.anchor->signals);
  const Cursor limit = ring.room(load<Scope::device>(control.known_tail));
  const Cursor credits = load<Scope::device>(control.credits);
  if ((signals & cancel_bit) != 0) return PushResult::cancelled;
  if (!ring.drops) return PushResult::ok;
  // Looking first keeps a crowd's failed attempts from using up the credits for ever.
  if (!within(credits + stride, limit)) return PushResult::dropped;
  if (within(fetch_add<Scope::device>(control.credits, stride) + stride, limit))
    return PushResult::ok;
  fetch_add<Scope::device>(control.credits, 0 - stride);
  return PushResult::dropped;
}

/// The first of a claim's two steps: counts it at the anchor, and decides whether it may be made,
/// since it cannot be undone. Under `drop`, a claim that is admitted never waits for the consumer,
/// and if it is dropped, `lost` records are counted.
HOSTSTREAM_INLINE PushResult admit(const Ring& ring, Cursor stride, u32 lost, Claimant who) {
  fetch_add<Scope::device>(ring.anchor->cursors[0], stride);
  PushResult result = take_credits(ring, stride);
  if (result == PushResult::dropped) {
    await_fresh_tail(ring, Patience(*ring.anchor, who.manner));
    result = take_credits(ring, stride);
  }
  if (result == PushResult::ok) return result;
  if (result == PushResult::dropped) {
    count_lost(ring, ring.device->dropped, ring.host->dropped, lost, who);
  }
  // Acquired by the host's audit; protects what was written above.
  fetch_add<Scope::device, Order::release>(ring.anchor->cursors[0], 0 - stride);
  return result;
}

/// How long the link needs, at the least, to carry what was claimed between `gate` and `start`.
HOSTSTREAM_INLINE u32 nanoseconds_behind(Cursor gate, Cursor start, u32 record_bytes) {
  const u32 records = position(start) - position(gate);
  const u32 bytes = not_after(0, records) ? smaller(records, 1U << 19) * record_bytes : 0;
  return smaller(256 + bytes / 64, Patience::longest_plain_sleep);
}

/// What a claim reads in order to know whether it may write. For a packet it acquires nothing,
/// since an acquire empties the multiprocessor's L1 cache.
struct Outlook {
  HOSTSTREAM_INLINE static Outlook of(const Ring& ring, bool for_packet = false) {
    const u64 signals = load<Scope::device>(ring.anchor->signals);
    if (!for_packet) return {signals, load<Scope::device, Order::acquire>(ring.device->gate), 0};
    return {signals, load<Scope::device>(ring.device->gate),
            load<Scope::device>(ring.device->known_tail)};
  }
  HOSTSTREAM_INLINE bool cancelled() const { return (signals & cancel_bit) != 0; }
  HOSTSTREAM_INLINE bool ends_wait(Cursor end) const {
    return cancelled() || within_gate(end, gate);
  }

  u64 signals;
  Cursor gate;
  Cursor known_tail;  ///< Read only for a packet.
};

/// Returns once the claim of `length` records from `start` is within the gate, or after a cancel.
/// Only the one claim that straddles the gate polls the host. The others pause for longer, the
/// further behind it they are.
HOSTSTREAM_INLINE void await_room(const Ring& ring, Cursor start, u32 length, u32 record_bytes,
                                  Claimant who) {
  Patience patience(*ring.anchor, who.manner);
  const auto stamp_if_asleep = [&] {
    if (!on_gpu || who.manner == Manner::as_a_warp || patience.holds()) return;
    store<Scope::device>(ring.anchor->sleepers, sleepers_stamp());
    fetch_or<Scope::device>(ring.anchor->signals, sleepers_bit);
  };
  stamp_if_asleep();
  u32 polls = 0;  // It is odd just after a poll.
  repeat_until([&] {
    const auto excused_at = static_cast<u32>(load<Scope::device>(ring.device->excused_at));
    const Outlook outlook = Outlook::of(ring);
    if (outlook.ends_wait(start + step(length))) return true;
    u32 duration = nanoseconds_behind(outlook.gate, start, record_bytes);
    if (within_gate(start, outlook.gate)) {
      if (++polls % 2 != 0) {
        try_move_gate(ring);
        return false;
      }
      if constexpr (on_gpu) excuse_waiters(ring);
      duration = smaller(polls, 128U) * 32 + (on_gpu ? ring.poll_microseconds * 1000 : 0);
    }
    if (on_gpu && who.excused_at != nullptr) store<Scope::block>(*who.excused_at, excused_at);
    patience.pause(duration, excused_at);
    return false;
  });
  stamp_if_asleep();
}

struct Claim {
  PushResult result;
  Cursor start;
  Outlook outlook;
};

/// Takes the next ticket and `length` places. Where claims take two steps, this is the second.
HOSTSTREAM_INLINE Claim take_ticket(const Ring& ring, u32 length, bool for_packet) {
  const Cursor start = fetch_add<Scope::device>(*ring.cursor, step(length));
  // These loads do not depend on the add, so they all travel together.
  return {PushResult::ok, start, Outlook::of(ring, for_packet)};
}

/// The part of `claim` that every claim goes through. `complete_claim` must follow, unless the
/// outlook shows room and no cancel.
HOSTSTREAM_INLINE Claim begin_claim(const Ring& ring, u32 length, u32 lost, Claimant who,
                                    bool for_packet = false) {
  // Until `signals` has been read, the channel may be long gone, so only its anchor is written.
  if (ring.two_steps) {
    const PushResult admitted = admit(ring, step(length), lost, who);
    if (admitted != PushResult::ok) return {admitted, 0, {}};
  }
  return take_ticket(ring, length, for_packet);
}

/// After a cancel: tells the audit that a claim of `length` records will never be committed.
HOSTSTREAM_INLINE Claim abandon_claim(const Ring& ring, u32 length) {
  // Acquired by the host's audit; protects what a wait for room has written.
  fetch_add<Scope::device, Order::release>(ring.anchor->unsettled, u64{length} << 32);
  return {PushResult::cancelled, 0, {}};
}

/// Waits for the room of a claim that has begun, or gives it up after a cancel.
HOSTSTREAM_INLINE Claim complete_claim(const Ring& ring, Claim made, u32 length, u32 record_bytes,
                                       Claimant who, bool for_packet = false) {
  if (made.result != PushResult::ok) return made;
  if (!made.outlook.ends_wait(made.start + step(length))) {
    await_room(ring, made.start, length, record_bytes, who);
    // Looking again keeps what the wait has polled out of the result: see `count_turns`.
    made.outlook = Outlook::of(ring, for_packet);
  }
  if (!made.outlook.cancelled()) return made;
  return abandon_claim(ring, length);
}

/// Reserves `length` places in the ring, no more than the capacity; if it is dropped, `lost`
/// records are counted. If the result is `ok`, the caller may write there and must then commit.
HOSTSTREAM_INLINE Claim claim(const Ring& ring, u32 length, u32 lost, u32 record_bytes,
                              Claimant who = {}) {
  return complete_claim(ring, begin_claim(ring, length, lost, who), length, record_bytes, who);
}

/// Publishes a claim whose records have been written.
HOSTSTREAM_INLINE void commit(const Ring& ring, Cursor start, u32 count, u32 padding) {
  const auto word = CommitWord::of(ring.lap(ticket(start)), position(start), count, padding);
  // Acquired by the host's `committed`; protects the records and all that was written before them.
  store<Scope::system, Order::release>(ring.commit_word(ticket(start)), word.bits);
}

/// Does what a producer owes the others once it has published a claim: now and then it asks the
/// host for requests, moves the gate on, or lets a sleeping lane run. It never waits.
HOSTSTREAM_INLINE void serve_others(const Ring& ring, const Claim& made, u32 length,
                                    bool must_move_gate = false) {
  const bool sleepers = (made.outlook.signals & sleepers_bit) != 0;
  refresh_requests(ring, made.outlook.signals, push_ask_nanoseconds);
  if (must_move_gate || moves_gate_early(ring, made.outlook.gate, made.start, length)) {
    visit(*ring.anchor, [&] { try_move_gate(ring); });  // The claim protects nothing any more.
  }
  if (sleepers) yield_to_sleepers(load<Scope::device>(ring.anchor->sleepers));
}

/// Ends a claim whose records have been written.
HOSTSTREAM_INLINE void conclude(const Ring& ring, const Claim& made, u32 count, u32 padding) {
  commit(ring, made.start, count, padding);
  serve_others(ring, made, count + padding);
}

}  // namespace hoststream::detail
