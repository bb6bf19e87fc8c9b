#pragma once

#include <cstddef>
#include <hoststream/options.hpp>

namespace hoststream::detail {

/// Returns `options`, or throws std::invalid_argument with the option, its value and its range.
Options validated(std::size_t record_bytes, const Options& options);

}  // namespace hoststream::detail
