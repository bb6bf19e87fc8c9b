#pragma once

#include <optional>

#include "channel/state.hpp"
#include "delivery/consumer.hpp"
#include "delivery/fetcher.hpp"

namespace hoststream::detail {

/// One partition's consumer thread. In zero-copy mode it makes no CUDA call and allocates nothing.
class Poller {
 public:
  Poller(State& state, u32 partition, Consumer& consumer);

  /// Delivers until the channel is cancelled, or its producers are done and nothing is left.
  void run();

 private:
  [[nodiscard]] Cursor read() const { return progress_.read.load(std::memory_order_relaxed); }
  bool fetch();
  bool deliver();
  bool release();
  bool step_over_hole();
  void hand_over(u32 start, u32 count, Cursor reached);

  State& state_;
  Progress& progress_;
  Consumer& consumer_;
  u32 partition_;
  Ring ring_;
  u32 record_bytes_;
  u32 run_records_;
  bool messages_;
  std::optional<Fetcher> fetcher_;
  bool fetch_failed_ = false;
  bool passed_hole_ = false;
  u64 sequence_;
};

}  // namespace hoststream::detail
