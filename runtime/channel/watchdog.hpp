#pragma once

#include "channel/state.hpp"

namespace hoststream::detail {

/// Reports stalls until the channel ends or is abandoned. It has its own thread and makes no CUDA
/// call, so that nothing that stalls a channel can stall the report.
void watch_for_stalls(State& state, const Tether& channel);

}  // namespace hoststream::detail
