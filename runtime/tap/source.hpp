#pragma once

#include "channel/source.hpp"
#include "tap/seams.hpp"

namespace hoststream::detail::tap {

/// Brings a tap's buffers to the host in the order of their claims. It also keeps what `send`
/// needs.
class TapSource : public Source {
 public:
  /// To end with fewer is an error, as no kernel can report it.
  [[nodiscard]] std::optional<u64> promised() const final { return eager_sends.load(); }

  Rings kernel_rings{};
  std::shared_ptr<Launcher> launcher;
  std::atomic<u64> eager_sends{0};
  std::atomic<u64> buffers_seen{0};  ///< In the ring, by the poller.
  std::atomic<bool> gathers{false};
};

/// `rings` has the host's addresses for all that is pinned.
std::unique_ptr<TapSource> make_tap_source(Core& core, const Rings& rings, CopyQueue& queue,
                                           Partition& partition, AroundCopy around_copy);

}  // namespace hoststream::detail::tap
