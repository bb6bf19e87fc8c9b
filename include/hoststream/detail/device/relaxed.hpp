// The producer's half of the protocol for one small record that needs no release: claim as usual,
// then send it as a packet. The host's half is commits.hpp and runs.hpp in runtime/channel.
#pragma once

#include <hoststream/detail/device/protocol.hpp>
#include <hoststream/detail/wire/packet.hpp>

namespace hoststream::detail {

/// One ticket in this many moves the gate if it is a relaxed claim's, to keep `known_tail` fresh.
HOSTSTREAM_INLINE constexpr bool refreshes_tail(Cursor start) {
  return (ticket(start) + 1) % 1024 == 0;
}

/// True while less than half of the ring is in use, in tickets and in records. The first says that
/// the host is done with what this packet carried a lap ago. The second spares a host that has
/// fallen behind the work of unpacking.
HOSTSTREAM_INLINE bool may_send_packet(const Ring& ring, const Claim& made) {
  return all_true(ticket(made.start) - ticket(made.outlook.known_tail) < ring.packet_slots(),
                  in_first_half(ring, made.outlook.gate, made.start));
}

/// True only if a claim that has just begun has its room, and will owe the others nothing. That is
/// the usual case, and one test for it is much quicker than a branch for each part.
HOSTSTREAM_INLINE bool has_only_to_send(const Ring& ring, const Claim& begun, u32 now) {
  const u64 signals = begun.outlook.signals;
  return all_true(begun.result == PushResult::ok, recent(signals, now, push_ask_nanoseconds),
                  (signals & (cancel_bit | sleepers_bit)) == 0,
                  before_early_moves(ring, begun.outlook.gate, begun.start));
}

/// Ends a push that had only to send. A host thread has no clock here, and no link to spare, so it
/// asks for requests every time.
HOSTSTREAM_INLINE PushResult end_quick_push(const Ring& ring, const Claim& made) {
  if constexpr (!on_gpu) refresh_requests(ring, made.outlook.signals, 0);
  return PushResult::ok;
}

/// Nothing has been acquired. These stores follow the host's reads and stamps of the lap before
/// only because they depend on the gate and the tail: see docs/protocol.md.
template <u32 Words>
HOSTSTREAM_INLINE void send_packet(const Ring& ring, Cursor start, const Payload<Words>& payload) {
  const auto packet = Packet<Words>::of(ring.packet_lap(ticket(start)), position(start), payload);
  Word* const to = ring.packet(ticket(start), Words);
  for (u32 i = 0; i < Words; i += 2) store_pair(to + i, {packet.words[i], packet.words[i + 1]});
}

/// Claims one place and sends `payload` there. If the ring has no packets, or the host is far
/// behind, it calls `write(position)` instead, and commits as `push` does.
template <u32 Words, class Write>
HOSTSTREAM_INLINE PushResult publish_relaxed(const Ring& ring, const Payload<Words>& payload,
                                             u32 record_bytes, Claimant who, Write write) {
  const bool packets = ring.packet_words != 0;
  const u32 now = short_time();  // It is read first, so that it comes while the add travels.
  Claim begun{};
  if (all_true(packets, !ring.two_steps)) {
    begun = take_ticket(ring, 1, true);
    if (all_true(has_only_to_send(ring, begun, now), may_send_packet(ring, begun),
                 !refreshes_tail(begun.start))) {
      send_packet(ring, begun.start, payload);
      return end_quick_push(ring, begun);
    }
  } else {
    begun = begin_claim(ring, 1, 1, who, packets);
    // Without this short cut, batch mode would be a tenth slower than it is with `push`.
    if (!packets && has_only_to_send(ring, begun, now)) {
      write(position(begun.start));
      commit(ring, begun.start, 1, 0);
      return end_quick_push(ring, begun);
    }
  }
  const Claim made = complete_claim(ring, begun, 1, record_bytes, who, packets);
  if (made.result != PushResult::ok) return made.result;
  if (packets && may_send_packet(ring, made)) {
    send_packet(ring, made.start, payload);
  } else {
    // Plain stores need the acquire that the claim has left out.
    if (packets) load<Scope::device, Order::acquire>(ring.device->gate);
    write(position(made.start));
    commit(ring, made.start, 1, 0);
  }
  serve_others(ring, made, 1, packets && refreshes_tail(made.start));
  return PushResult::ok;
}

}  // namespace hoststream::detail
