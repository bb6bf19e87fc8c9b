// How a block summarizes one piece of a leaf. A piece's bounds depend only on the tree, and all
// sums are taken in a fixed order, so a summary does not depend on which blocks have worked on it.
#pragma once

#include "tap/tree.hpp"

namespace hoststream::detail::tap {

/// Reads the elements from `first` on, in steps of `step`, one at a time.
HOSTSTREAM_INLINE void add_elements(Moments& moments, const TreeView& view, const Leaf& leaf,
                                    u64 first, u64 end, u32 step) {
  HOSTSTREAM_NO_UNROLL
  for (; first < end; first += step) {
    const u64 bits = load_word(view.address_of_word(leaf, first), leaf.word_bytes);
    moments.add(
        Moments::of(with_decoder(leaf.type, [&](auto decode) -> double { return decode(bits); })));
  }
}

/// Adds the first `count` quads, unless their elements must be looked at one at a time.
template <class Decoder>
HOSTSTREAM_INLINE bool add_quickly(Moments& found, HeldQuads held, u32 count, Decoder decode) {
  QuickMoments<decltype(decode(0))> quick;
  // Registers cannot be indexed, and unrolling for each type would make the kernel twice as long.
  HOSTSTREAM_NO_UNROLL
  for (; count != 0; --count) {
    HOSTSTREAM_UNROLL
    for (u32 at = 0; at < sizeof(Quad); at += Decoder::bytes)
      quick.add(decode((at < 8 ? held.quads[0].low : held.quads[0].high) >> (at % 8 * 8)));
    HOSTSTREAM_UNROLL
    for (u32 i = 1; i < HeldQuads::depth; ++i) held.quads[i - 1] = held.quads[i];
  }
  found = quick.widened();
  return quick.are_right();
}

/// This thread's share of `quads` quads, which start at element `first`.
template <class Block>
HOSTSTREAM_INLINE void add_quads(const Block& block, Moments& moments, const TreeView& view,
                                 const Leaf& leaf, u64 first, u32 quads) {
  const u32 in_quad = sizeof(Quad) / leaf.word_bytes;
  const Byte* const run = in_global_memory(view.address_of_word(leaf, first));
  const bool in_one_run = leaf.axes == 0;
  const ElementType type = leaf.type;
  HOSTSTREAM_NO_UNROLL
  for (u32 own = block.rank(); own < quads; own += HeldQuads::depth * block.size()) {
    const u32 count = smaller((quads - own - 1) / block.size() + 1, HeldQuads::depth);
    const auto start_of = [&](u32 i) { return first + u64{own + i * block.size()} * in_quad; };
    HeldQuads held;
    if (in_one_run) {
      held = HeldQuads(block, run, own - block.rank(), quads);
    } else {
      HOSTSTREAM_UNROLL
      for (u32 i = 0; i < HeldQuads::depth; ++i) {
        if (i >= count) break;
        const Byte* const at = in_global_memory(view.address_of_word(leaf, start_of(i)));
        held.quads[i] = *reinterpret_cast<const Quad*>(at);
      }
    }
    Moments found;
    if (with_decoder(type, [&](auto decode) { return add_quickly(found, held, count, decode); })) {
      moments.add(found);
      continue;
    }
    HOSTSTREAM_NO_UNROLL
    for (u32 i = 0; i < count; ++i)
      add_elements(moments, view, leaf, start_of(i), start_of(i) + in_quad, 1);
  }
}

/// This thread's share of the elements from `first` up to `end`.
template <class Block>
HOSTSTREAM_INLINE Moments moments_of(const Block& block, const TreeView& view, const Leaf& leaf,
                                     u64 first, u64 end) {
  Moments moments = Moments::of_none();
  u64 body = end;
  u64 tail = end;
  if (leaf.whole_quads || leaf.axes == 0) {
    const u32 in_quad = sizeof(Quad) / leaf.word_bytes;
    const auto ahead = static_cast<u32>((0 - reinterpret_cast<u64>(leaf.data)) % sizeof(Quad));
    body = smaller(first + ahead / leaf.word_bytes, end);
    const auto quads = static_cast<u32>((end - body) * leaf.word_bytes / sizeof(Quad));
    tail = body + u64{quads} * in_quad;
    add_quads(block, moments, view, leaf, body, quads);
  }
  HOSTSTREAM_NO_UNROLL
  for (u32 side = 0; side < 2; ++side) {
    add_elements(moments, view, leaf, (side == 0 ? first : tail) + block.rank(),
                 side == 0 ? body : end, block.size());
  }
  return moments;
}

/// The block that ends a leaf's last piece also writes its Summary. `slots` is for `add_up`.
template <class Block>
HOSTSTREAM_INLINE void summarize_piece(const Block& block, Moments* slots, TreeJob& job,
                                       u32 piece) {
  const TreeView view{job.tree, job.table};
  const u32 number = view.last_leaf_that([&](const Leaf& one) { return one.first_piece <= piece; });
  const Leaf& leaf = view.leaves()[number];
  const u64 in_piece = job.tree.summary_piece_bytes / leaf.word_bytes;
  const u64 first = (piece - leaf.first_piece) * in_piece;
  Moments moments = moments_of(block, view, leaf, first, smaller(first + in_piece, leaf.count));
  add_up(block, slots, moments);

  const u32 next = number + 1 == job.tree.leaves ? job.tree.summary_pieces : (&leaf)[1].first_piece;
  const u32 pieces = next - leaf.first_piece;
  if (pieces > 1) {
    u64 done = 0;
    if (block.leads()) {
      job.of_pieces[piece] = moments;
      // Releases this piece's figures, and acquires those of the pieces that have ended before.
      done = fetch_add<Scope::device, Order::acq_rel>(job.pieces_done[number], u64{1}) + 1;
    }
    if (block.from_leader(done) != pieces) return;
    moments = Moments::of_none();
    HOSTSTREAM_NO_UNROLL
    for (u32 each = leaf.first_piece + block.rank(); each < next; each += block.size())
      moments.add(job.of_pieces[each]);
    add_up(block, slots, moments);
  }
  if (!block.leads()) return;
  struct alignas(16) Padded {
    Summary summary;
    u64 padding;
  };
  *reinterpret_cast<Padded*>(job.to + leaf.place.offset) = {moments.summary(leaf.count), 0};
}

}  // namespace hoststream::detail::tap
