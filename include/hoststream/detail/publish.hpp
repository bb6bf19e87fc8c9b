// The protocol for converged lanes: the leader claims and commits, and all of them store.
#pragma once

#include <hoststream/detail/copy.hpp>
#include <hoststream/detail/protocol.hpp>
#include <hoststream/detail/signals.hpp>

namespace hoststream::detail {

/// Claims `count` records and `padding`, has every lane call `write(position)`, and commits.
/// Only the leader's `start` is set in what it returns.
template <class T, class L, class Write>
HOSTSTREAM_INLINE Claim publish(const Ring& ring, const L& lanes, u32 count, u32 padding,
                                Write write) {
  static_assert(sizeof(Message) == sizeof(MessageUnit));
  Claim mine{};
  lanes.sync();  // Each lane's earlier pushes precede this claim.
  if (lanes.leads()) mine = claim(ring, count + padding, is_message<T> ? 1 : count, sizeof(T));
  lanes.sync();  // The leader's acquire of the gate precedes each lane's stores.
  mine.result = static_cast<PushResult>(lanes.from_leader(static_cast<u32>(mine.result)));
  if (mine.result != PushResult::ok) return mine;

  write(lanes.from_leader(position(mine.start)));
  lanes.sync();  // Each lane's stores precede the leader's release.
  if (lanes.leads()) {
    commit(ring, mine.start, count, padding);
    current_requests(ring, mine.signals, push_ask_nanoseconds);
  }
  lanes.sync();  // No lane returns before its record is published.
  return mine;
}

/// Publishes one record from each calling thread.
template <class T>
HOSTSTREAM_INLINE PushResult publish_own(const Ring& ring, const T& record) {
  if (Lanes::alone()) {  // Spares the latency of the votes and shuffles.
    const auto write = [&](u32 start) { store_record(slot<T>(ring, start), record); };
    return publish<T>(ring, OneLane{}, 1, 0, write).result;
  }
  const Lanes lanes = Lanes::sharing(ring.cell);
  PushResult result = PushResult::ok;
  HOSTSTREAM_NO_UNROLL
  for (u32 first = 0; first < lanes.size(); first += ring.capacity) {
    const Owners owners{first, smaller(lanes.size() - first, ring.capacity)};
    const Claim made = publish<T>(ring, lanes, owners.count, 0, [&](u32 start) {
      store_from_lanes(ring, start, lanes, owners, record);
    });
    if (lanes.rank() >= first && lanes.rank() < first + owners.count) result = made.result;
  }
  return result;
}

/// Publishes one message, which all of `lanes` pass alike and copy together.
template <class L>
HOSTSTREAM_INLINE PushResult publish_message(const Ring& ring, const L& lanes, Message message) {
  if (message.size() > longest_message(ring.capacity)) {
    if (lanes.leads()) {
      store<Scope::system>(ring.host->too_long, u64{message.size()});
      count_lost(ring.cell->dropped, ring.words->dropped, 1);
    }
    return PushResult::too_long;
  }
  const auto write = [&](u32 start) { store_message(ring, start, lanes, message); };
  return publish<Message>(ring, lanes, units_of_message(message.size()), 0, write).result;
}

/// The fewest records that make whole lines.
template <class T>
inline constexpr u32 records_in_lines = line_bytes / grain(sizeof(T), line_bytes);

/// Plain pushes can leave the cursor off a line, where staged runs would keep it for ever, at half
/// the rate. Now and then, one such run pads it back. If two race, a later one tries again.
template <class T>
HOSTSTREAM_INLINE void realign(const Ring& ring, Cursor run) {
  constexpr u32 unit = records_in_lines<T>;
  if (position(run) % unit == 0 || ticket(run) % 64 != 0 || ring.capacity < unit) return;
  const u32 padding = (0 - position(load<Scope::device>(ring.cell->cursor))) % unit;
  if (padding == 0) return;
  const Claim filler = claim(ring, padding, 0, sizeof(T));
  if (filler.result == PushResult::ok) commit(ring, filler.start, 0, padding);
}

/// Publishes `count` staged records, or counts them as lost. Returns false after a cancel.
template <class T, class L>
HOSTSTREAM_INLINE bool publish_staged(const Ring& ring, const L& lanes, const Byte* records,
                                      u32 count) {
  HOSTSTREAM_NO_UNROLL
  while (count != 0) {
    const u32 piece = smaller(count, ring.capacity);
    const u32 padding = smaller((0 - piece) % records_in_lines<T>, ring.capacity - piece);
    const Claim made = publish<T>(ring, lanes, piece, padding, [&](u32 start) {
      store_from_memory<T>(ring, start, lanes, records, piece);
    });
    if (made.result == PushResult::cancelled) {
      if (lanes.leads()) count_lost(ring.cell->unpublished, ring.words->unpublished, count);
      return false;
    }
    if (lanes.leads()) realign<T>(ring, made.start);
    records += piece * sizeof(T);
    count -= piece;
  }
  return true;
}

}  // namespace hoststream::detail
