// How a kernel is told of several arrays, the leaves of a tree, that it is to send as one buffer.
//
// The buffer has a part for each leaf, at a multiple of 16 bytes, and then a Place for each. All
// that the kernel must know is in its argument, so a graph that captures it needs no other memory.
#pragma once

#include "tap/gather.hpp"
#include "tap/moments.hpp"

namespace hoststream::detail::tap {

struct alignas(16) Leaf {
  enum class Kind : Byte { copied, summarized, value };

  const Byte* data;
  u64 count;  ///< Of the elements to summarize. For a value, its bytes themselves.
  Place place;
  std::uint16_t first_piece;  ///< How many pieces the summaries before it have.
  std::uint16_t first_axis;
  Byte axes;  ///< With none, the words lie side by side.
  Byte word_bytes : 4;
  Byte whole_quads : 1;  ///< The words lie side by side in aligned runs of 16 bytes.
  Kind kind;
  ElementType type;
};
static_assert(sizeof(Leaf) == 2 * sizeof(Quad) && sizeof(Axis) == sizeof(Quad));

/// A tree's table holds its leaves, and then their axes. With the short one, a kernel's argument
/// stays within 4 KiB. The long one fills the 32,764 bytes that CUDA 12.1 allows.
inline constexpr u32 short_table_quads = 240;
inline constexpr u32 long_table_quads = 2000;
inline constexpr u32 most_leaves = long_table_quads / 2;
/// The pieces of all summaries are of one size. Each leaf may add a shorter one to this number.
inline constexpr u32 most_summary_pieces = 1024;
/// A thread takes half a microsecond to find and copy each 16 bytes, so these pieces are small.
inline constexpr u32 least_copy_piece = 8 << 10;

struct alignas(16) Tree {
  HOSTSTREAM_INLINE u32 bytes() const { return parts_bytes + leaves * sizeof(Place); }
  HOSTSTREAM_INLINE u32 pieces() const { return summary_pieces + copy_pieces; }

  u32 leaves;
  u32 table_quads;
  u32 parts_bytes;
  u32 copy_pieces;
  u32 summary_pieces;
  u64 summary_piece_bytes;
};

/// A tree and its table, wherever the two lie.
struct TreeView {
  HOSTSTREAM_INLINE const Leaf* leaves() const { return reinterpret_cast<const Leaf*>(table); }

  HOSTSTREAM_INLINE const Byte* address_of_word(const Leaf& leaf, u64 index) const {
    if (leaf.axes == 0) return leaf.data + index * leaf.word_bytes;
    const auto* const axes = reinterpret_cast<const Axis*>(leaves() + tree.leaves);
    return address_of(leaf.data, axes + leaf.first_axis, leaf.axes, index);
  }

  /// The number of the last leaf for which `starts_in_time` is true. It is for the first.
  template <class Test>
  HOSTSTREAM_INLINE u32 last_leaf_that(Test starts_in_time) const {
    u32 found = 0;
    HOSTSTREAM_NO_UNROLL
    for (u32 left = tree.leaves; left > 1; left -= left / 2) {
      if (starts_in_time(leaves()[found + left / 2])) found += left / 2;
    }
    return found;
  }

  const Tree& tree;
  const Quad* table;
};

/// The job on the board for trees. It follows the device ring, and belongs to whoever has taken
/// that board, which is always a sender whose claim is not yet committed.
struct TreeJob {
  Byte* to;
  Tree tree;
  Quad table[long_table_quads];
  Word pieces_done[most_leaves];
  Moments of_pieces[most_summary_pieces + most_leaves];
};

/// The argument of a kernel that sends a tree. That with the short table is the start of the other.
template <u32 TableQuads>
struct TreeSendingOf {
  Rings rings;
  u64 tag;
  Tree tree;
  Quad table[TableQuads];
};
using TreeSending = TreeSendingOf<long_table_quads>;

}  // namespace hoststream::detail::tap
