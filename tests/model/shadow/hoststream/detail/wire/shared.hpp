// Stands in for the real shared.hpp, so that the protocol's words are Relacy's atomics.
#pragma once

#include <hoststream/detail/wire/basics.hpp>
#include <relacy/relacy.hpp>

// Relacy redefines these to trace allocations, and the protocol makes none.
#undef new
#undef delete

namespace hoststream::detail {

/// Starts at zero, as control words do.
template <class T>
struct Shared : rl::atomic<T> {
  Shared() : rl::atomic<T>(0) {}
};

}  // namespace hoststream::detail
