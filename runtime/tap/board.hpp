// How the blocks of a tap's kernels share a job out. `Block` is a Members, and all of its threads
// call each function together. `work(piece)` does one piece of whichever job is on the board.
#pragma once

#include <hoststream/detail/device/members.hpp>

#include "tap/layout.hpp"

namespace hoststream::detail::tap {

inline constexpr u32 look_at_board_nanoseconds = 200;
/// A helper waits this long for a sender to start, and this long for one that waits for room.
inline constexpr u64 helper_grace_nanoseconds = 3'000;
inline constexpr u64 helper_patience_nanoseconds = 5'000'000;

/// Returns false if no piece is left.
template <class Block, class Work>
HOSTSTREAM_INLINE bool do_a_piece(Board& board, const Block& block, Work work) {
  const auto any = [](u64 count) { return static_cast<long long>(count) > 0; };
  u64 left = 0;
  if (block.leads() && any(load<Scope::device>(board.pieces_left))) {
    // Acquires the job, which stays on the board until this piece is done.
    left = fetch_add<Scope::device, Order::acquire>(board.pieces_left, ~u64{0});
  }
  left = block.from_leader(left);
  if (!any(left)) return false;
  work(static_cast<u32>(left - 1));
  block.sync();
  // Acquired by the job's sender; protects the piece.
  if (block.leads()) fetch_add<Scope::device, Order::release>(board.pieces_done, u64{1});
  return true;
}

/// Does the job that `post` writes, with the help of any blocks that are there, or alone. It waits
/// only for blocks that are working, and so never for one that is not resident. Only the leader
/// waits for the job's end.
template <class Block, class Post, class Work>
HOSTSTREAM_INLINE void share(Board& board, const Block& block, u64 pieces, Post post, Work work) {
  const auto take = [&] {
    return compare_exchange<Scope::device, Order::acquire>(board.taken, u64{0}, u64{1}) == 0;
  };
  for (bool posted = false;;) {
    if (!posted && block.from_leader(block.leads() && take())) {
      post();
      posted = true;
      if (block.leads()) store<Scope::device, Order::release>(board.pieces_left, pieces);
    }
    if (do_a_piece(board, block, work)) continue;
    if (posted) break;
    pause(look_at_board_nanoseconds);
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

/// Has helpers stay while `body` runs, since it may come to share a job.
template <class Block, class Body>
HOSTSTREAM_INLINE void as_sender(u64 handle, Board& board, const Block& block, Body body) {
  visit_together(handle, block, [&] {
    if (block.leads()) fetch_add<Scope::device>(board.senders, u64{1});
    body();
    if (block.leads()) fetch_add<Scope::device>(board.senders, ~u64{0});
  });
}

/// Works on the next job that comes to the board, whichever kernel it is from, or gives up.
template <class Block, class Work>
HOSTSTREAM_INLINE void as_helper(u64 handle, Board& board, const Block& block, Work work) {
  visit_together(handle, block, [&] {
    const u64 began = steady_clock();
    const auto in_vain = [&] {
      pause(look_at_board_nanoseconds);
      const bool expected = load<Scope::device>(board.senders) != 0;
      return steady_clock() - began >
             (expected ? helper_patience_nanoseconds : helper_grace_nanoseconds);
    };
    for (bool helped = false;;) {
      if (do_a_piece(board, block, work)) {
        helped = true;
      } else if (helped || block.from_leader(block.leads() && in_vain())) {
        return;
      }
    }
  });
}

}  // namespace hoststream::detail::tap
