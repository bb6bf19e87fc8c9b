#pragma once

#include <atomic>
#include <memory>
#include <optional>

#include "lifecycle/core.hpp"

namespace hoststream::detail {

/// The host's part of running a kernel in slices: it launches one after the other, on a thread of
/// its own. The kernel ends each slice itself: see `time_slice` in device/signals.hpp.
class Slicer : Immovable {
 public:
  /// Joins the lifecycle, and starts the slices. A launch that fails, fails the lifecycle.
  static std::shared_ptr<Slicer> start(std::shared_ptr<Core> core, Launch launch, Seconds slice);
  Slicer(std::shared_ptr<Core> core, Launch launch, Seconds slice);

  /// Brings the launches to their end. It then destroys the user's function.
  void wind_down() noexcept;
  [[nodiscard]] const Core& core() const { return *core_; }

 private:
  void run() noexcept;
  /// Returns false if no slice follows this one.
  bool run_slice();
  void await_slice(bool last);
  void leave() noexcept;

  const std::shared_ptr<Core> core_;
  Lifecycle& lifecycle_;
  const Seconds slice_;
  Launch launch_;  // It may own what the kernel uses, so it is kept even if it is called only once.
  std::unique_ptr<Replay> replay_;
  std::atomic<u64> thread_{0};
};

}  // namespace hoststream::detail
