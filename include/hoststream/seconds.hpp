#pragma once

#include <chrono>

namespace hoststream {

/// A length of time. Every std::chrono duration converts to it, without overflow.
using Seconds = std::chrono::duration<double>;

/// A timeout that never passes.
inline constexpr Seconds forever = Seconds::max();

}  // namespace hoststream
