// The protocol for converged lanes: the leader claims and commits, and all of them store.
#pragma once

#include <hoststream/detail/device/copy.hpp>
#include <hoststream/detail/device/handle.hpp>
#include <hoststream/detail/device/relaxed.hpp>

namespace hoststream::detail {

/// How `lanes` wait for `ring`. They must not hold their warp if lanes beside them would sit on a
/// claim meanwhile: in a ring that is smaller than a warp, or in another ring.
template <class L>
HOSTSTREAM_INLINE Manner manner_of(const Ring& ring, const L& lanes, bool one_ring = true) {
  if (lanes.size() >= warp_lanes) return Manner::as_a_warp;
  return one_ring && ring.capacity >= warp_lanes ? Manner::holding : Manner::sleeping;
}

/// Claims `count` records and `padding`, has every lane call `write(position)`, and commits.
/// Only the leader's `start` is set in what it returns.
template <class T, class L, class Write>
HOSTSTREAM_INLINE Claim publish(const Ring& ring, const L& lanes, u32 count, u32 padding,
                                Claimant who, Write write) {
  static_assert(sizeof(Message) == sizeof(MessageUnit));
  Claim mine{};
  lanes.sync();  // Each lane's earlier pushes precede this claim.
  if (lanes.leads()) mine = claim(ring, count + padding, is_message<T> ? 1 : count, sizeof(T), who);
  lanes.sync();  // The leader's acquire of the gate precedes each lane's stores.
  mine.result = static_cast<PushResult>(lanes.from_leader(static_cast<u32>(mine.result)));
  if (mine.result != PushResult::ok) return mine;

  write(lanes.from_leader(position(mine.start)));
  lanes.sync();  // Each lane's stores precede the leader's release.
  if (lanes.leads()) conclude(ring, mine, count, padding);
  lanes.sync();  // No lane returns before its record is published.
  return mine;
}

/// Publishes the record of a lane that is alone.
template <Order O, class T>
HOSTSTREAM_INLINE PushResult publish_alone(Ring ring, const T& record) {
  // This adds zero. If ptxas can see that all lanes would have the same cursor, it wraps the atomic
  // add in votes and shuffles.
  ring.cursor += own_lane_bit() & (own_lane_bit() - 1);
  const Claimant who{manner_of(ring, OneLane{})};
  const auto write = [&](u32 start) { store_record(slot<T>(ring, start), record); };
  if constexpr (O == Order::relaxed && words_in_packet(sizeof(T)) != 0) {
    Payload<words_in_packet(sizeof(T))> payload{};
    memcpy(&payload, bytes_of(record), sizeof(T));
    return publish_relaxed(ring, payload, sizeof(T), who, write);
  } else {
    return publish<T>(ring, OneLane{}, 1, 0, who, write).result;
  }
}

/// Publishes one record from each calling thread, with a release unless `O` is relaxed. Lanes that
/// come together share a release even then, since it costs the link less than a packet for each.
template <Order O, class T>
HOSTSTREAM_INLINE PushResult publish_own(const Ring& ring, const T& record) {
  if (Lanes::alone()) return publish_alone<O>(ring, record);  // Spares the votes and branches.
  const Lanes lanes = Lanes::sharing(ring.device).at_most(ring.capacity);
  const Claimant who{manner_of(ring, lanes, lanes.are_all_here())};
  const auto write = [&](u32 start) { store_from_lanes(ring, start, lanes, record); };
  return publish<T>(ring, lanes, lanes.size(), 0, who, write).result;
}

/// Publishes one message, which all of `lanes` pass alike and copy together.
template <class L>
HOSTSTREAM_INLINE PushResult publish_message(const Ring& ring, const L& lanes, Message message) {
  const Claimant who{manner_of(ring, lanes, Lanes::sharing(ring.device).are_all_here())};
  if (message.size() > longest_message(ring.capacity)) {
    if (lanes.leads()) {
      visit(*ring.anchor, [&] {
        store<Scope::system>(ring.status->too_long, u64{message.size()});
        count_lost(ring, ring.device->dropped, ring.host->dropped, 1, who);
      });
    }
    return PushResult::too_long;
  }
  const auto write = [&](u32 start) { store_message(ring, start, lanes, message); };
  return publish<Message>(ring, lanes, units_of_message(message.size()), 0, who, write).result;
}

/// The fewest records that make whole lines.
template <class T>
inline constexpr u32 records_in_lines = line_bytes / grain(sizeof(T), line_bytes);

/// Plain pushes can leave the cursor off a line, where staged runs would keep it for ever, at half
/// the rate. Now and then, one such run has the next claim pad it back, and this gives the padding.
/// If two race, a later one tries again.
template <class T>
HOSTSTREAM_INLINE u32 padding_to_realign(const Ring& ring, Cursor run) {
  constexpr u32 unit = records_in_lines<T>;
  if (position(run) % unit == 0 || ticket(run) % 64 != 0 || ring.capacity < unit) return 0;
  return (0 - position(load<Scope::device>(*ring.cursor))) % unit;
}

/// Publishes `count` staged records, which fit in `pieces` claims, or counts them as lost. Returns
/// false after a cancel. `handle` is that of one partition.
template <class T, class L>
HOSTSTREAM_INLINE bool publish_staged(u64 handle, const L& lanes, const Byte* records, u32 count,
                                      u32 pieces, Shared<u32>* excused_at = nullptr) {
  auto& anchor = *static_cast<ChannelAnchor*>(anchor_of(handle));
  // This lies in control memory, so it is read only during a visit.
  const Ring& ring = anchor.controls[chosen_partition(handle) - 1].ring;
  const bool retired = lanes.from_leader(lanes.leads() && !begin_visit(anchor) ? 1U : 0U) != 0;
  const Claimant who{retired ? Manner::as_a_warp : manner_of(ring, lanes), excused_at};
  u32 done = retired ? count : 0;  // Nobody is left to count those of a retired channel.
  u32 filler = 0;  // The padding of a last claim without records, which realigns the cursor.
  bool cancelled = retired;
  count_turns(pieces + 1, [&] {
    if (cancelled) return;
    const u32 piece = smaller(count - done, ring.capacity);
    if (piece + filler == 0) return;
    const u32 padding =
        piece == 0 ? filler : smaller((0 - piece) % records_in_lines<T>, ring.capacity - piece);
    const auto write = [&](u32 start) {
      store_from_memory<T>(ring, start, lanes, records + done * sizeof(T), piece);
    };
    const Claim made = publish<T>(ring, lanes, piece, padding, who, write);
    cancelled = made.result == PushResult::cancelled;
    if (!cancelled) done += piece;
    filler = lanes.from_leader(piece != 0 ? padding_to_realign<T>(ring, made.start) : 0);
  });
  if (!lanes.leads()) return !cancelled;
  if (done != count) {
    count_lost(ring, ring.device->unpublished, ring.host->unpublished, count - done, who);
    end_visit(anchor);
  } else {
    // This visitor has only read. On a GPU, a release would wait for the commit to cross the link.
    end_visit<on_gpu ? Order::relaxed : Order::release>(anchor);
  }
  return !cancelled;
}

}  // namespace hoststream::detail
