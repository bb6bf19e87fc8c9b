#pragma once

#include <hoststream/detail/host/raw_tap.hpp>

#include "tap/layout.hpp"

namespace hoststream::detail::tap {

/// A product that would overflow is SIZE_MAX.
std::size_t saturated_product(std::size_t first, std::span<const std::size_t> others);
/// Throws std::length_error if a tap that takes `most_bytes` cannot take `bytes`.
void require_fit(std::size_t bytes, std::size_t most_bytes);

/// Describes an array to the kernels, with the fewest axes and the widest words that it allows.
/// Throws std::length_error if it has more than `most_bytes`, and std::invalid_argument if it
/// cannot be described.
Strided strided_of(const Array& array, std::size_t most_bytes);

}  // namespace hoststream::detail::tap
