#pragma once

#include "channel/source.hpp"
#include "tap/seams.hpp"

namespace hoststream::detail::tap {

/// Brings a tap's buffers to the host in the order of their claims. `rings` has the host's
/// addresses for all that is pinned.
std::unique_ptr<Source> make_tap_source(Core& core, const Rings& rings, CopyQueue& queue,
                                        Partition& partition, AroundCopy around_copy);

}  // namespace hoststream::detail::tap
