#pragma once

#include <cstddef>
#include <string_view>

namespace anomaly {

/// Reads `input`, whose first byte picks the flags and whose second picks how the rest is cut up.
/// Aborts if a property of the reader fails; otherwise returns how many readings there were.
std::size_t check_reader(std::string_view input);

}  // namespace anomaly
