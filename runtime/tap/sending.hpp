// What a tap's kernels do. On the CPU backend, the sending thread is a block of one and does the
// same. `Block` is a Members, and all of its threads call each function together.
#pragma once

#include <hoststream/detail/device/members.hpp>
#include <hoststream/detail/device/protocol.hpp>
#include <hoststream/message.hpp>

#include "tap/gather.hpp"

namespace hoststream::detail::tap {

inline constexpr u32 look_at_board_nanoseconds = 200;
/// A helper waits this long for a sender to start, and this long for one that waits for room.
inline constexpr u64 helper_grace_nanoseconds = 3'000;
inline constexpr u64 helper_patience_nanoseconds = 5'000'000;

/// Gives the move that the host wants, if no kernel has done it yet, and else 0.
HOSTSTREAM_INLINE u64 open_move(const Rings& rings) {
  // Acquires the host's release of `wanted`, and through that the buffer's commit.
  const auto [wanted, moved] = acquire_pair(&rings.moves().wanted);
  return wanted != moved ? wanted : 0;
}

/// Moves the oldest buffer from the device ring to the pinned one, if the host asks for that.
///
/// The host may get the buffer from the copy engine after all, and release its room during the
/// move. Freezing the gate keeps that room from going to another claim until the move is
/// over.
template <class Block>
HOSTSTREAM_INLINE void move_if_asked(const Rings& rings, const Block& block) {
  Word& gate_word = controls_of(rings.handle)->gate;
  Cursor gate = gate_frozen;
  Move move{0};
  if (block.leads() && open_move(rings) != 0) {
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
    if ((rings.handle & handle_drops) == 0) move_if_asked(rings, block);
  });
  if (!outcome.granted()) return;
  write(outcome.position());
  if (block.leads()) conclude(made, demand);
}

HOSTSTREAM_INLINE void write_header(const Sending& sending, u32 position, u32 units) {
  const u32 message_bytes = units * sending.rings.unit_bytes - sizeof(MessageUnit);
  sending.rings.header_at(position) = {message_bytes, sending.from.bytes, sending.tag, header_bytes,
                                       0};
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
    if (block.leads()) write_header(sending, start, units);
    Byte* const to = rings.ring.data + rings.place_of(start) + header_bytes;
    held.store(block, to, 0, early);
    gather(block, to, sending.from, early * sizeof(Quad), sending.from.bytes);
    block.sync();  // Each thread's stores precede the leader's release.
  });
}

/// Copies one piece of the job on the board. Returns false if none is left.
template <class Block>
HOSTSTREAM_INLINE bool copy_a_piece(Board& board, const Block& block) {
  const auto any = [](u64 count) { return static_cast<long long>(count) > 0; };
  u64 left = 0;
  if (block.leads() && any(load<Scope::device>(board.pieces_left))) {
    // Acquires the job, which stays on the board until this piece is done.
    left = fetch_add<Scope::device, Order::acquire>(board.pieces_left, ~u64{0});
  }
  left = block.from_leader(left);
  if (!any(left)) return false;
  const u32 start = static_cast<u32>(left - 1) * board.piece_bytes;
  gather(block, board.to, board.from, start, smaller(start + board.piece_bytes, board.from.bytes));
  block.sync();
  // Acquired by the job's sender; protects the piece.
  if (block.leads()) fetch_add<Scope::device, Order::release>(board.pieces_done, u64{1});
  return true;
}

/// Copies a buffer with the help of any blocks that are there, or alone. It waits only for blocks
/// that are copying, and so never for one that is not resident.
template <class Block>
HOSTSTREAM_INLINE void share_copy(Board& board, const Block& block, Byte* to, const Strided& from) {
  const auto take = [&] {
    return compare_exchange<Scope::device, Order::acquire>(board.taken, u64{0}, u64{1}) == 0;
  };
  while (!block.from_leader(block.leads() && take())) {
    if (!copy_a_piece(board, block)) pause(look_at_board_nanoseconds);
  }
  const u64 pieces = pieces_of(from.bytes);
  if (block.leads()) {
    board.to = to;
    board.piece_bytes = piece_bytes_for(from.bytes);
    board.from = from;
    store<Scope::device, Order::release>(board.pieces_left, pieces);
  }
  while (copy_a_piece(board, block)) {
  }
  if (!block.leads()) return;
  while (load<Scope::device, Order::acquire>(board.pieces_done) != pieces) {
    pause(look_at_board_nanoseconds);
  }
  store<Scope::device>(board.pieces_done, u64{0});
  store<Scope::device, Order::release>(board.taken, u64{0});
}

/// Calls `body` unless the tap's memory may belong to a later channel: see visit.hpp.
template <class Block, class Body>
HOSTSTREAM_INLINE void visit_together(u64 handle, const Block& block, Body body) {
  const Visitor<> visitor(handle);
  if (!block.from_leader(block.leads() && is_retired(handle))) body();
}

/// Sends a buffer into the device ring. One block of the kernel does this, and the others help.
template <class Block>
HOSTSTREAM_INLINE void send_large(const Sending& sending, const Block& block) {
  const Rings& rings = sending.rings;
  Board& board = rings.board();
  visit_together(rings.handle, block, [&] {
    if (block.leads()) fetch_add<Scope::device>(board.senders, u64{1});
    const u32 units = rings.units_for(sending.from.bytes);
    publish_buffer(rings, block, units, [&](u32 start) {
      if (block.leads()) write_header(sending, start, units);
      share_copy(board, block, rings.device_data + rings.place_of(start) + header_bytes,
                 sending.from);
    });
    if (block.leads()) fetch_add<Scope::device>(board.senders, ~u64{0});
  });
}

/// Works on the next job that comes to the board, whichever kernel it is from, or gives up.
template <class Block>
HOSTSTREAM_INLINE void help(const Rings& rings, const Block& block) {
  Board& board = rings.board();
  visit_together(rings.handle, block, [&] {
    const u64 began = steady_clock();
    const auto in_vain = [&] {
      pause(look_at_board_nanoseconds);
      const bool expected = load<Scope::device>(board.senders) != 0;
      return steady_clock() - began >
             (expected ? helper_patience_nanoseconds : helper_grace_nanoseconds);
    };
    for (bool helped = false;;) {
      if (copy_a_piece(board, block)) {
        helped = true;
      } else if (helped || block.from_leader(block.leads() && in_vain())) {
        return;
      }
    }
  });
}

}  // namespace hoststream::detail::tap
