#pragma once

#include <map>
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
  /// A stream's handle, and for cudaStreamPerThread the thread whose stream is meant. A null handle
  /// stands for all streams.
  using StreamName = std::pair<Stream, u64>;
  using Markers = std::map<StreamName, std::shared_ptr<Marker>>;
  /// The time between steps while no end is expected.
  static constexpr Seconds while_open = std::chrono::milliseconds(20);

  Supervisor(Lifecycle& lifecycle, Device& device) : lifecycle_(lifecycle), device_(device) {}

  /// Marks the work now queued on `streams`. After a fault, which it records, it marks fewer.
  Markers mark(const Streams& streams);
  /// True once the marked work has ended or faulted.
  bool reached(Markers& markers);
  /// Keeps markers that a `drain` has left, for `close_unasked`.
  void remember(Markers markers) noexcept;
  /// `may_cover_all` says that no stream means all work on the device, unless there is a Resident.
  void close(const Streams& streams, bool may_cover_all = false);
  [[nodiscard]] bool awaits_all_work() const { return covers_all_ && !lifecycle_.kernels_gone(); }

  /// Closes for an ending, behind what is remembered and behind the default stream.
  /// Returns false if a graph capture is in the way of that stream.
  bool close_unasked();
  /// The work for which a closed lifecycle still waits.
  Markers awaited();
  /// Takes the kernels for ended, although they may not be.
  void cut_off();
  [[nodiscard]] bool is_cut_off() const { return cut_off_; }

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
  static StreamName name_of(Stream stream);
  void check_reports();
  bool probes_have_stopped();

  Lifecycle& lifecycle_;
  Device& device_;
  std::mutex close_mutex_;  // Held across calls that may block, so a step never takes it.
  std::optional<std::set<StreamName>> closed_streams_;
  bool closed_unasked_ = false;
  std::atomic<bool> covers_all_{false};
  std::atomic<bool> cut_off_{false};
  std::mutex step_mutex_;
  Markers remembered_;  // Guarded by that mutex.
  // A step uses these two only once the lifecycle is closed.
  Markers last_work_;
  Stopwatch since_close_;
  std::atomic<int> probes_{0};
  std::atomic<bool> ending_{false};
  Stopwatch since_ending_;
};

}  // namespace hoststream::detail
