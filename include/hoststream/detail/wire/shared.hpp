// The type of a word that several threads use. The model check swaps this file.
#pragma once

#include <hoststream/detail/wire/basics.hpp>

namespace hoststream::detail {

/// A word that is accessed through the functions of atomics.hpp: a u32 in shared memory at block
/// scope, or a u64 in global memory at a wider one.
template <class T>
using Shared = T;

}  // namespace hoststream::detail
