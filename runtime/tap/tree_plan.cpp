#include "tap/tree_plan.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "system/text.hpp"
#include "tap/strided.hpp"

namespace hoststream::detail::tap {
namespace {

/// More than any GPU holds, and few enough that a piece's quads can be counted in 32 bits.
constexpr u64 most_summarized_bytes = u64{1} << 44;

u64 rounded_up(u64 number, u64 multiple) { return (number + multiple - 1) / multiple * multiple; }

Leaf value_leaf(const Array& array) {
  Leaf leaf{};
  leaf.kind = Leaf::Kind::value;
  leaf.place.bytes = array.element_bytes;
  std::memcpy(&leaf.count, array.data, array.element_bytes);
  return leaf;
}

Leaf copied_leaf(const Array& array, std::size_t most_bytes, std::vector<Axis>& axes) {
  const Strided from = strided_of(array, most_bytes);
  Leaf leaf{};
  leaf.kind = Leaf::Kind::copied;
  leaf.data = from.bytes != 0 ? from.data : nullptr;
  leaf.place.bytes = from.bytes;
  leaf.word_bytes = from.word_bytes;
  leaf.whole_quads = from.plain ? 1 : 0;
  if (from.axes > 1) axes.assign(from.axis, from.axis + from.axes);
  return leaf;
}

/// A summary does not depend on the elements' order, so they are read in that of their addresses.
/// A transposed array then has no axes left.
void order_by_address(Leaf& leaf, std::vector<Axis>& axes) {
  for (Axis& axis : axes) {
    if (axis.stride >= 0) continue;
    leaf.data += axis.stride * static_cast<long long>(axis.words - 1);
    axis.stride = -axis.stride;
  }
  // A stride of 0 comes last.
  std::ranges::sort(axes, {}, [](const Axis& axis) { return static_cast<u64>(axis.stride) - 1; });
  std::vector<Axis> joined;
  for (const Axis& axis : axes) {
    if (joined.empty() || !joined.back().absorb(axis)) joined.push_back(axis);
  }
  if (joined.size() == 1 && joined[0].stride == leaf.word_bytes) joined.clear();
  axes = std::move(joined);
}

Leaf summarized_leaf(const Array& array, ElementType type, std::vector<Axis>& axes) {
  if (type > ElementType::boolean)
    throw std::invalid_argument(message("an ElementType is unknown"));
  Leaf leaf{};
  leaf.kind = Leaf::Kind::summarized;
  leaf.type = type;
  leaf.word_bytes = with_decoder(type, [](auto decoder) { return decoder.bytes; });
  leaf.place.bytes = sizeof(Summary);
  leaf.count = saturated_product(1, array.shape);
  if (leaf.count == 0) return leaf;
  if (leaf.count > most_summarized_bytes / leaf.word_bytes)
    throw std::length_error(message("an array of more than 16 TiB cannot be summarized"));
  if (array.data == nullptr) throw std::invalid_argument(message("the array's data is null"));
  leaf.data = static_cast<const Byte*>(array.data);
  for (std::size_t i = 0; i < array.strides.size(); ++i) {
    if (array.shape[i] > 1) axes.push_back({array.strides[i], array.shape[i]});
  }
  order_by_address(leaf, axes);

  // The first axis, if its elements lie side by side, counts with its length instead of its stride.
  const bool has_rows = !axes.empty() && axes[0].stride == leaf.word_bytes;
  auto alignments = reinterpret_cast<u64>(leaf.data);
  for (const Axis& axis : axes)
    alignments |= has_rows && &axis == axes.data() ? axis.words * axis.stride : axis.stride;
  if (alignments % leaf.word_bytes != 0) {
    throw std::invalid_argument(message("an array's elements are not aligned to their size of ",
                                        +leaf.word_bytes, " bytes; summarize an aligned copy"));
  }
  leaf.whole_quads = has_rows && alignments % sizeof(Quad) == 0 ? 1 : 0;
  return leaf;
}

/// A block spends about 5 us on a piece besides reading it. So a small job has one piece for each
/// block of a large GPU. A large job has more, so that the blocks end at about the same time.
u64 summary_piece_bytes(u64 total) {
  constexpr u64 one_round = 16 << 10;
  const u64 wanted = std::max(total / most_summary_pieces, std::min<u64>(total / 352, 128 << 10));
  return rounded_up(wanted + 1, one_round);
}

void cut_into_pieces(Tree& tree, std::span<Leaf> leaves) {
  const auto bytes_read = [](const Leaf& leaf) {
    return leaf.kind == Leaf::Kind::summarized ? leaf.count * leaf.word_bytes : 0;
  };
  u64 total = 0;
  for (const Leaf& leaf : leaves) total += bytes_read(leaf);
  const u64 piece = summary_piece_bytes(total);
  tree.summary_piece_bytes = piece;
  for (Leaf& leaf : leaves) {
    leaf.first_piece = tree.summary_pieces;
    if (leaf.kind == Leaf::Kind::summarized) {
      tree.summary_pieces += std::max<u64>((bytes_read(leaf) + piece - 1) / piece, 1);
    } else {
      tree.copy_pieces = pieces_of(tree.parts_bytes, least_copy_piece);
    }
  }
}

void require_table_room(std::size_t leaves, std::size_t axes) {
  if (2 * leaves + axes <= long_table_quads) return;
  throw std::length_error(message(
      "one send takes at most ", most_leaves, " arrays and numbers, and this has ", leaves,
      axes == 0 ? "" : ", besides the axes of strided arrays, each of which counts as half of one",
      ". Send them in groups."));
}

}  // namespace

void plan_tree(TreeSending& sending, std::span<const ArrayLeaf> leaves, std::size_t most_bytes) {
  require_table_room(leaves.size(), 0);
  const std::span table(reinterpret_cast<Leaf*>(sending.table), leaves.size());
  auto* const all_axes = reinterpret_cast<Axis*>(table.data() + table.size());
  std::size_t axis_count = 0;
  u64 offset = 0;
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    const auto& [array, summarized, is_value] = leaves[i];
    axes.clear();
    Leaf& leaf = table[i] = is_value     ? value_leaf(array)
                            : summarized ? summarized_leaf(array, *summarized, axes)
                                         : copied_leaf(array, most_bytes, axes);
    require_table_room(leaves.size(), axis_count + axes.size());
    leaf.axes = axes.size();
    leaf.first_axis = axis_count;
    for (const Axis& axis : axes) all_axes[axis_count++] = axis;
    leaf.place.offset = offset;
    offset += rounded_up(leaf.place.bytes, sizeof(Quad));
  }
  require_fit(offset + leaves.size() * sizeof(Place), most_bytes);
  sending.tree = {};
  sending.tree.leaves = leaves.size();
  sending.tree.table_quads = 2 * leaves.size() + axis_count;
  sending.tree.parts_bytes = offset;
  cut_into_pieces(sending.tree, table);
}

}  // namespace hoststream::detail::tap
