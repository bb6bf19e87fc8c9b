// What the kernels for one buffer do. On the CPU backend, the sending thread is a block of one and
// does the same. `Block` is a Members, and all of its threads call each function together.
#pragma once

#include <hoststream/detail/device/protocol.hpp>
#include <hoststream/message.hpp>

#include "tap/board.hpp"
#include "tap/gather.hpp"

namespace hoststream::detail::tap {

/// Gives the move that the host wants, if no kernel has done it yet, and else 0.
HOSTSTREAM_INLINE u64 open_move(const Rings& rings) {
  // Acquires the host's release of `wanted`, and through that the buffer's commit.
  const auto [wanted, moved] = acquire_pair(&rings.moves().wanted);
  return wanted != moved ? wanted : 0;
}

/// True for the oldest of the claims that wait for room.
HOSTSTREAM_INLINE bool is_first_in_line(const Rings& rings, const Claim& waiting) {
  const Cursor gate = load_gate(*controls_of(rings.handle));
  return static_cast<int>(position(gate) - position(waiting.start())) >= 0;
}

/// Moves the oldest buffer from the device ring to the pinned one, if the host asks for that.
///
/// The host may get the buffer from the copy engine after all, and release its room during the
/// move. Freezing the gate keeps that room from going to another claim until the move is
/// over. Only one waiting block looks, since each read of the host holds the copy engine up.
template <class Block>
HOSTSTREAM_INLINE void move_if_asked(const Rings& rings, const Block& block, const Claim& waiting) {
  Word& gate_word = controls_of(rings.handle)->gate;
  Cursor gate = gate_frozen;
  Move move{0};
  if (block.leads() && is_first_in_line(rings, waiting) && open_move(rings) != 0) {
    gate = fetch_or<Scope::device, Order::acquire>(gate_word, gate_frozen);
    // The host withdraws its wish before it releases the room, so this look is the one that counts.
    if ((gate & gate_frozen) == 0) move.bits = open_move(rings);
  }
  move.bits = block.from_leader(move.bits);
  if (move.bits != 0) {
    const u64 place = rings.place_of(move.offset());
    copy_quads(block, rings.ring.data + place, rings.device_data + place,
               header_bytes / sizeof(Quad), move.units() * rings.unit_bytes / sizeof(Quad));
    block.sync();
    // Acquired by the host; protects the buffer's bytes.
    if (block.leads()) store<Scope::system, Order::release>(rings.moves().moved, move.bits);
  }
  // This fails only after a cancel.
  if ((gate & gate_frozen) == 0)
    compare_exchange<Scope::device, Order::release>(gate_word, gate | gate_frozen, gate);
}

/// Claims room for a buffer, has all threads call `write(position)`, and commits it. The whole
/// block stays at hand during a wait, so that it can move a buffer.
template <class Block, class Write>
HOSTSTREAM_INLINE void publish_buffer(const Rings& rings, const Block& block, u32 units,
                                      Write write) {
  const Demand demand{units, 1, rings.unit_bytes};
  Claim made(Target(rings.handle), demand, block.leads());
  const Outcome outcome = await_room(made, block, demand, [&] {
    // Under `drop` the room is sure, and only the gate lags behind.
    if ((rings.handle & handle_drops) == 0) move_if_asked(rings, block, made);
  });
  if (!outcome.granted()) return;
  write(outcome.position());
  if (block.leads()) conclude(made, demand);
}

HOSTSTREAM_INLINE void write_header(const Rings& rings, u32 position, u32 units, u32 bytes, u64 tag,
                                    u32 parts = 0) {
  const u32 message_bytes = units * rings.unit_bytes - sizeof(MessageUnit);
  rings.header_at(position) = {message_bytes, bytes, tag, header_bytes, parts};
}

/// Sends a buffer straight into the pinned ring, with one block.
template <class Block>
HOSTSTREAM_INLINE void send_small(const Sending& sending, const Block& block) {
  const Rings& rings = sending.rings;
  const u32 units = rings.units_for(sending.from.bytes);
  // The stream waits for this kernel, so the first loads travel while the claim is being made.
  const u32 whole_quads = sending.from.plain ? sending.from.bytes / sizeof(Quad) : 0;
  const u32 early = smaller(whole_quads, HeldQuads::depth * block.size());
  const HeldQuads held(block, sending.from.data, 0, early);
  const Visitor<> visitor(rings.handle);
  publish_buffer(rings, block, units, [&](u32 start) {
    if (block.leads()) write_header(rings, start, units, sending.from.bytes, sending.tag);
    Byte* const to = rings.ring.data + rings.place_of(start) + header_bytes;
    held.store(block, to, 0, early);
    gather(block, to, sending.from, early * sizeof(Quad), sending.from.bytes);
    block.sync();  // Each thread's stores precede the leader's release.
  });
}

template <class Block>
HOSTSTREAM_INLINE void copy_piece(const Boards& job, const Block& block, u32 piece) {
  const u32 start = piece * job.piece_bytes;
  gather(block, job.to, job.from, start, smaller(start + job.piece_bytes, job.from.bytes));
}

/// Sends a buffer into the device ring. One block of the kernel does this, and the others help.
template <class Block>
HOSTSTREAM_INLINE void send_large(const Sending& sending, const Block& block) {
  const Rings& rings = sending.rings;
  const Strided& from = sending.from;
  Boards& boards = rings.boards();
  as_sender(rings.handle, boards.of_copies, block, [&] {
    const u32 units = rings.units_for(from.bytes);
    publish_buffer(rings, block, units, [&](u32 start) {
      if (block.leads()) write_header(rings, start, units, from.bytes, sending.tag);
      const auto post = [&] {
        if (!block.leads()) return;
        boards.to = rings.device_data + rings.place_of(start) + header_bytes;
        boards.piece_bytes = piece_bytes_for(from.bytes);
        boards.from = from;
      };
      share(boards.of_copies, block, pieces_of(from.bytes), post,
            [&](u32 piece) { copy_piece(boards, block, piece); });
    });
  });
}

template <class Block>
HOSTSTREAM_INLINE void help(const Rings& rings, const Block& block) {
  as_helper(rings.handle, rings.boards().of_copies, block,
            [&](u32 piece) { copy_piece(rings.boards(), block, piece); });
}

}  // namespace hoststream::detail::tap
