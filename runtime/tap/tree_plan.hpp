#pragma once

#include <hoststream/detail/host/raw_tap.hpp>

#include "tap/tree.hpp"

namespace hoststream::detail::tap {

/// Fills in the tree and the table of `sending`. Throws std::length_error if the table or a buffer
/// of `most_bytes` cannot hold the leaves, and std::invalid_argument if one cannot be described.
void plan_tree(TreeSending& sending, std::span<const ArrayLeaf> leaves, std::size_t most_bytes);

}  // namespace hoststream::detail::tap
