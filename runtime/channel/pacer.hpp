#pragma once

#include <algorithm>
#include <hoststream/detail/wire/layout.hpp>

#include "system/waiting.hpp"

namespace hoststream::detail {

/// Keeps a poller that has caught up with heavy traffic off the producers' heels.
///
/// Each read of a line that the GPU is still writing slows the GPU's next store to it, and with it
/// the kernel. A short rest lets the producers get ahead. Lighter traffic gets no rest, so its
/// latency does not change.
class Pacer {
 public:
  /// Without `rests`, it never asks for one.
  Pacer(const Ring& ring, bool rests)
      : room_(std::min(ring.capacity, ring.slots())), rests_(rests) {}

  /// True until the last rest is over.
  [[nodiscard]] bool resting() {
    if (rest_ > Seconds(0) && since_.elapsed() >= rest_) rest_ = Seconds(0);
    return rest_ > Seconds(0);
  }

  /// Counts what the poller has just read, which is all there was if it has `caught_up`.
  void note(u32 claims, u32 records, bool caught_up) {
    claims_ += claims;
    records_ += records;
    if (!rests_ || !caught_up || claims_ < claims_between_looks) return;
    const Seconds took = since_.elapsed();
    since_.restart();
    if (took < heavy_interval * claims_) {
      // Producers must not run short of room meanwhile.
      const double eighths = static_cast<double>(std::max(claims_, records_)) * 8 / room_;
      rest_ = std::min(longest_rest, took / eighths);
    }
    claims_ = records_ = 0;
  }

 private:
  /// Traffic is heavy from 20 million claims a second on.
  static constexpr Seconds heavy_interval = std::chrono::nanoseconds(50);
  static constexpr Seconds longest_rest = std::chrono::microseconds(10);
  static constexpr u64 claims_between_looks = 128;

  u32 room_;
  bool rests_;
  u64 claims_ = 0;
  u64 records_ = 0;
  Stopwatch since_;
  Seconds rest_{0};
};

}  // namespace hoststream::detail
