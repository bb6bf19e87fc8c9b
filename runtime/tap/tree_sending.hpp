// What the kernel for trees does. On the CPU backend, the sending thread is a block of one.
#pragma once

#include "tap/sending.hpp"
#include "tap/summarizing.hpp"

namespace hoststream::detail::tap {

/// The 16 bytes of a leaf's part from `start` on.
HOSTSTREAM_INLINE Quad quad_of(const TreeView& view, const Leaf& leaf, u32 start) {
  if (leaf.kind == Leaf::Kind::value) return {leaf.count, 0};
  if (leaf.whole_quads && start + sizeof(Quad) <= leaf.place.bytes)
    return *reinterpret_cast<const Quad*>(in_global_memory(leaf.data) + start);
  return gather_quad(start, leaf.place.bytes, leaf.word_bytes,
                     [&](u32 index) { return view.address_of_word(leaf, index); });
}

/// Writes the parts from `start` up to `end`, apart from summaries. Threads share the bytes out,
/// and not the leaves, so that many small leaves take no longer than one of their total size.
template <class Block>
HOSTSTREAM_INLINE void gather_leaves(const Block& block, Byte* to, const TreeView& view, u32 start,
                                     u32 end) {
  const u32 step = block.size() * sizeof(Quad);
  const Leaf* leaf = view.leaves();
  HOSTSTREAM_NO_UNROLL
  for (u32 own = start + block.rank() * sizeof(Quad); own < end; own += HeldQuads::depth * step) {
    HeldQuads held;
    bool is_held[HeldQuads::depth]{};
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < HeldQuads::depth; ++i) {
      const u32 at = own + i * step;
      if (at >= end) break;
      if (at - leaf->place.offset >= leaf->place.bytes) {
        leaf = view.leaves() +
               view.last_leaf_that([&](const Leaf& one) { return one.place.offset <= at; });
      }
      is_held[i] = leaf->kind != Leaf::Kind::summarized;
      if (is_held[i]) held.quads[i] = quad_of(view, *leaf, at - leaf->place.offset);
    }
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < HeldQuads::depth; ++i) {
      if (is_held[i]) *reinterpret_cast<Quad*>(to + own + i * step) = held.quads[i];
    }
  }
}

HOSTSTREAM_INLINE TreeJob& tree_job(const Rings& rings) {
  return *reinterpret_cast<TreeJob*>(in_global_memory(rings.device_data) + rings.span());
}

template <class Block>
HOSTSTREAM_INLINE void do_tree_piece(const Block& block, Moments* slots, TreeJob& job, u32 piece) {
  if (piece < job.tree.summary_pieces) return summarize_piece(block, slots, job, piece);
  const u32 piece_bytes = piece_bytes_for(job.tree.parts_bytes, least_copy_piece);
  const u32 start = (piece - job.tree.summary_pieces) * piece_bytes;
  gather_leaves(block, job.to, {job.tree, job.table}, start,
                smaller(start + piece_bytes, job.tree.parts_bytes));
}

/// Has the parts written to `to`, with the help of other blocks. They may be another kernel's,
/// which cannot see this one's argument, so the job gets a copy of the table.
template <class Block>
HOSTSTREAM_INLINE void share_tree(const Rings& rings, const Block& block, Moments* slots, Byte* to,
                                  const TreeView& view) {
  TreeJob& job = tree_job(rings);
  const auto post = [&] {
    if (block.leads()) job.to = to, job.tree = view.tree;
    HOSTSTREAM_NO_UNROLL
    for (u32 i = block.rank(); i < view.tree.table_quads; i += block.size()) {
      job.table[i] = view.table[i];
      if (i < view.tree.leaves) job.pieces_done[i] = 0;
    }
    block.sync();
  };
  share(rings.boards().of_trees, block, view.tree.pieces(), post,
        [&](u32 piece) { do_tree_piece(block, slots, job, piece); });
  block.sync();
}

/// One block of the kernel does this, and the others help. The threads share `slots`, which has one
/// for each.
///
/// Helpers write only to the device ring. If the buffer is a small one, the sender then takes it
/// across the link, so that one block stands behind all that its commit publishes there.
template <u32 TableQuads, class Block>
HOSTSTREAM_INLINE void send_tree(const TreeSendingOf<TableQuads>& sending, const Block& block,
                                 Moments* slots) {
  const Rings& rings = sending.rings;
  const Tree& tree = sending.tree;
  const TreeView view{tree, sending.table};
  const u32 units = rings.units_for(tree.bytes());
  as_sender(rings.handle, rings.boards().of_trees, block, [&] {
    publish_buffer(rings, block, units, [&](u32 start) {
      if (block.leads()) write_header(rings, start, units, tree.bytes(), sending.tag, tree.leaves);
      const u64 place = rings.place_of(start) + header_bytes;
      Byte* const on_device = rings.device_data + place;
      Byte* const to = tree.bytes() <= largest_small_buffer ? rings.ring.data + place : on_device;
      if (tree.summary_pieces == 0 && tree.copy_pieces <= 1) {
        gather_leaves(block, to, view, 0, tree.parts_bytes);
      } else {
        share_tree(rings, block, slots, on_device, view);
        if (to != on_device) copy_quads(block, to, on_device, 0, tree.parts_bytes / sizeof(Quad));
      }
      HOSTSTREAM_NO_UNROLL
      for (u32 i = block.rank(); i < tree.leaves; i += block.size())
        reinterpret_cast<Place*>(to + tree.parts_bytes)[i] = view.leaves()[i].place;
      block.sync();  // Each thread's stores precede the leader's release.
    });
  });
}

template <class Block>
HOSTSTREAM_INLINE void help_with_trees(const Rings& rings, const Block& block, Moments* slots) {
  as_helper(rings.handle, rings.boards().of_trees, block,
            [&](u32 piece) { do_tree_piece(block, slots, tree_job(rings), piece); });
}

}  // namespace hoststream::detail::tap
