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
    if (rest_ > Seconds(0) && since_rest_.elapsed() >= rest_) rest_ = Seconds(0);
    return rest_ > Seconds(0);
  }

  /// Counts what the poller has just read, which is all there was if it has `caught_up`.
  void note(u32 claims, u32 records, bool caught_up, bool has_packets = false) {
    claims_ += claims;
    records_ += records;
    if (!rests_ || !caught_up) return;
    if (claims_ >= claims_between_looks) {
      const Seconds took = since_look_.elapsed();
      since_look_.restart();
      brisk_ = took < brisk_interval * claims_;
      // Producers must not run short of room meanwhile.
      const double eighths = static_cast<double>(std::max(claims_, records_)) * 8 / room_;
      allowed_ = took / eighths;
      if (took < heavy_interval * claims_) rest(longest_rest);
      claims_ = records_ = 0;
    }
    if (brisk_ && has_packets && rest_ == Seconds(0)) rest(short_rest);
  }

 private:
  void rest(Seconds wanted) {
    rest_ = std::min(wanted, allowed_);
    since_rest_.restart();
  }

  /// Traffic is heavy from 20 million claims a second on.
  static constexpr Seconds heavy_interval = std::chrono::nanoseconds(50);
  static constexpr Seconds longest_rest = std::chrono::microseconds(10);
  /// Packets suffer from about 3 million a second on, and a shorter rest does for them.
  static constexpr Seconds brisk_interval = std::chrono::nanoseconds(300);
  static constexpr Seconds short_rest = std::chrono::microseconds(3);
  static constexpr u64 claims_between_looks = 128;

  u32 room_;
  bool rests_;
  u64 claims_ = 0;
  u64 records_ = 0;
  bool brisk_ = false;
  Seconds allowed_{0};
  Stopwatch since_look_;
  Stopwatch since_rest_;
  Seconds rest_{0};
};

}  // namespace hoststream::detail
