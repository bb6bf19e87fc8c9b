#pragma once

#include <atomic>

#include "system/process.hpp"
#include "threads/monitor.hpp"

namespace hoststream::detail {

/// A clock that stands still while the process is suspended. It is for a thread whose calls block
/// for so long that a TimeLimit could not tell them from a suspension.
class RunningClock : Immovable {
 public:
  RunningClock() {
    const auto step = [this, lap = Stopwatch()](Seconds /*fair_delay*/) mutable {
      now_ = now() + std::min(lap.elapsed(), 4 * tick);
      lap.restart();
      return tick;
    };
    ticking_.add("hoststream-time", this, step, tick);
  }
  ~RunningClock() { ticking_.remove(this, forever); }

  [[nodiscard]] Seconds now() const noexcept { return now_; }

 private:
  static constexpr Seconds tick = std::chrono::milliseconds(25);

  Monitor& ticking_ = per_process<Monitor>();
  std::atomic<Seconds> now_{Seconds(0)};
};

}  // namespace hoststream::detail
