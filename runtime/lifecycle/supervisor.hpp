#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "lifecycle/lifecycle.hpp"

namespace hoststream::detail {

/// Learns when the kernels have ended, faulted or reported a mistake.
class Supervisor {
 public:
  using Markers = std::vector<std::unique_ptr<Marker>>;
  /// The time between steps while no end is expected.
  static constexpr Seconds while_open = std::chrono::milliseconds(20);

  Supervisor(Lifecycle& lifecycle, Device& device) : lifecycle_(lifecycle), device_(device) {}

  /// Marks the work now queued on `streams`. After a fault, which it records, it marks fewer.
  Markers mark(const Streams& streams);
  /// True once the marked work has ended or faulted.
  bool reached(Markers& markers);
  void close(const Streams& streams);

  /// Looks once, and returns the time until it should look again: see Monitor::Job. It only makes
  /// queries, which CUDA answers even while another thread is stuck in cudaFree.
  Seconds step(Seconds fair_delay = {});

 private:
  void check_reports();

  Lifecycle& lifecycle_;
  Device& device_;
  std::mutex close_mutex_;  // Held across calls that may block, so a step never takes it.
  std::optional<Streams> closed_streams_;
  std::mutex step_mutex_;
  // A step uses these two only once the lifecycle is closed.
  Markers last_work_;
  Stopwatch since_close_;
};

}  // namespace hoststream::detail
