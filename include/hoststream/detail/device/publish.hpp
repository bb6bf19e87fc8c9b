// The protocol for converged lanes: the leader claims and commits, and all of them store.
#pragma once

#include <hoststream/detail/device/copy.hpp>
#include <hoststream/detail/device/protocol.hpp>
#include <hoststream/detail/device/visit.hpp>

namespace hoststream::detail {

/// What came of a publication. Only the leader has its `start`.
struct Published {
  PushResult result;
  Cursor start;
};

/// Claims `demand.length` places, has every lane call `write(claim, position)`, and commits the
/// first `count`. If the claim has a packet, `write` sends that instead.
template <class L, class Write>
HOSTSTREAM_INLINE Published publish(Target target, const L& lanes, const Demand& demand, u32 count,
                                    Write write) {
  Claim made(target, demand, lanes.leads());
  Outcome outcome{};
  const auto turn = [&] {
    made.advance(demand);
    // Each lane's stores depend on the leader's look at the gate.
    outcome = {lanes.from_leader(made.outcome().bits)};
    if (outcome.granted()) write(made, outcome.position());
    lanes.sync();  // Each lane's stores precede the leader's release.
    if (made.granted() && !(demand.wants_packet && made.has_packet()))
      made.commit(count, demand.length - count);
    made.serve_others(demand);
    return lanes.all(made.over());  // No lane returns before its record is published.
  };
  if (every_loop_yields && demand.holds) {  // Then a push that need not wait must not enter one.
    made.take_credits(demand);
    if (turn()) return {outcome.result(), made.start()};
  }
  repeat_until(turn);
  return {outcome.result(), made.start()};
}

/// Publishes one record from each calling thread, with a release unless `O` is relaxed. Lanes that
/// come together share a release even then, since it costs the link less than a packet for each.
template <Order O, class T>
HOSTSTREAM_INLINE PushResult publish_own(u64 handle, const T& record) {
  const Target target(handle, producer_index());
  const Pushers lanes(target.handle, largest_claim(target.handle) >= warp_lanes);
  const u32 count = lanes.size();
  constexpr bool packable = O == Order::relaxed && sizeof(T) <= max_packet_record_bytes;
  const auto write = [&](const Claim& made, u32 start) {
    if constexpr (packable) {
      if (made.has_packet()) {
        Payload<words_in_record(sizeof(T))> payload{};
        memcpy(&payload, bytes_of(record), sizeof(T));
        return made.send_packet(payload);
      }
    }
    store_from_lanes(made.ring(), start, lanes, record);
  };
  return publish(target, lanes, {count, count, sizeof(T), !lanes.fill_warp(), packable}, count,
                 write)
      .result;
}

/// Publishes one message, which all of `lanes` pass alike and copy together.
template <class L>
HOSTSTREAM_INLINE PushResult publish_message(u64 handle, u32 producer, const L& lanes,
                                             Message message) {
  const bool fits = message.size() <= longest_message(largest_claim(handle));
  if (!fits && lanes.leads()) {
    visit(handle,
          [&] { store<Scope::system>(anchor_of(handle).status->too_long, u64{message.size()}); });
  }
  const u32 units = units_of_message(message.size());
  const Demand demand{units, 1, sizeof(MessageUnit), lanes.size() < warp_lanes, false, fits};
  const auto write = [&](const Claim& made, u32 start) {
    store_message(made.ring(), start, lanes, message);
  };
  const PushResult result = publish(Target(handle, producer), lanes, demand, units, write).result;
  return fits ? result : PushResult::too_long;
}

/// Counts records that a stage has answered `cancelled`. `handle` is that of one partition.
HOSTSTREAM_INLINE void count_unstaged(u64 handle, u32 count) {
  if (handle == 0) return;
  visit(handle, [&] {
    DeviceControl& control = *Target(handle).control;
    const u64 before = fetch_add<Scope::device>(control.unstaged, u64{count});
    store<Scope::system, Order::release>(control.ring.host->wanted, ~before);
  });
}

/// The fewest records that make whole lines.
template <class T>
inline constexpr u32 records_in_lines = line_bytes / grain(sizeof(T), line_bytes);

/// Plain pushes can leave the cursor off a line, where staged runs would keep it for ever, at half
/// the rate. Now and then, one such run has the next claim pad it back, and this gives the padding.
/// If two race, a later one tries again.
template <class T>
HOSTSTREAM_INLINE u32 padding_to_realign(Target target, u32 largest, Cursor run) {
  constexpr u32 unit = records_in_lines<T>;
  if (position(run) % unit == 0 || ticket(run) % 64 != 0 || largest < unit) return 0;
  return (0 - position(load<Scope::device>(target.control->cursor))) % unit;
}

/// Publishes `count` staged records, or counts them as lost. Returns false after a cancel. `handle`
/// is that of one partition.
template <class T, class L>
HOSTSTREAM_INLINE bool publish_staged(u64 handle, const L& lanes, const Byte* records, u32 count,
                                      Shared<u32>* pulse = nullptr) {
  const Visitor<> visitor(handle);
  const Target target(handle);
  const u32 largest = largest_claim(target.handle);
  u32 filler = 0;  // The padding of a last claim without records, which realigns the cursor.
  Loss lost = dropped_records;
  repeat_until([&] {
    const u32 piece = lost == unpublished_records ? count : smaller(count, largest);
    const u32 padding =
        piece == 0 ? filler : smaller((0 - piece) % records_in_lines<T>, largest - piece);
    const Demand demand{piece + padding,
                        piece,
                        sizeof(T),
                        lanes.size() < warp_lanes,
                        false,
                        lost == dropped_records,
                        lost,
                        true,
                        pulse};
    const Published made = publish(target, lanes, demand, piece, [&](const Claim& mine, u32 start) {
      store_from_memory<T>(mine.ring(), start, lanes, records, piece);
    });
    if (lost == unpublished_records) return true;
    if (made.result == PushResult::cancelled) {
      lost = unpublished_records;
      return false;
    }
    records += piece * sizeof(T);
    count -= piece;
    const bool sent = made.result == PushResult::ok && piece != 0;
    filler = lanes.from_leader(sent ? padding_to_realign<T>(target, largest, made.start) : 0);
    return count + filler == 0;
  });
  return lost != unpublished_records;
}

}  // namespace hoststream::detail
