#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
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

  /// Makes the end wait for a Resident. Throws if it is too late for one, or if there is one.
  void admit_resident(Seconds slice);
  /// The Resident's last launch has ended. This closes the lifecycle, unless the user has.
  void dismiss_resident();

  /// Makes the device's probe, which may block, unless the kernels have ended.
  void probe();

  /// Looks once, and returns the time until it should look again: see Monitor::Job. It only makes
  /// queries, which CUDA answers even while another thread is stuck in cudaFree.
  Seconds step(Seconds fair_delay = {});

 private:
  /// A stream's handle, and for cudaStreamPerThread the thread whose stream is meant.
  using StreamName = std::pair<Stream, u64>;

  static StreamName name_of(Stream stream);
  void check_reports();
  bool probes_have_stopped();

  Lifecycle& lifecycle_;
  Device& device_;
  std::mutex close_mutex_;  // Held across calls that may block, so a step never takes it.
  std::optional<std::set<StreamName>> closed_streams_;
  bool closed_by_resident_ = false;
  std::mutex step_mutex_;
  // A step uses these two only once the lifecycle is closed.
  Markers last_work_;
  Stopwatch since_close_;
  std::atomic<int> probes_{0};
  std::atomic<bool> ending_{false};
  Stopwatch since_ending_;
};

}  // namespace hoststream::detail
