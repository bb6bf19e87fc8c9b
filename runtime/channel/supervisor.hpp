#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "channel/state.hpp"

namespace hoststream::detail {

/// Learns when the producers have ended or faulted. Its thread only makes queries, which CUDA
/// answers even while another thread is stuck in cudaFree.
class Supervisor {
 public:
  using Markers = std::vector<std::unique_ptr<Marker>>;

  explicit Supervisor(State& state) : state_(state) {}

  /// Marks the work now queued on `streams`. After a fault, which it records, it marks fewer.
  Markers mark(const Streams& streams);
  /// True once the marked work has ended or faulted.
  bool reached(Markers& markers);

  void close(const Streams& streams);
  /// Looks once for the end of the producers, a fault, or a writer's complaint.
  void look();
  /// Looks until the producers are done, or the channel is abandoned.
  void run();

 private:
  void hear_complaint();
  void end_production();

  State& state_;
  std::mutex close_mutex_;  // Held across calls that may block, so the thread never takes it.
  std::optional<Streams> closed_streams_;
  std::mutex markers_mutex_;
  Markers last_work_;
  std::atomic<bool> closed_{false};
};

}  // namespace hoststream::detail
