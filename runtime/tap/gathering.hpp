#pragma once

#include <algorithm>
#include <hoststream/detail/wire/basics.hpp>

#include "system/waiting.hpp"

namespace hoststream::detail::tap {

/// Decides when buffers are held back, so that a subscriber whose calls disturb the sender gets
/// many in one. In Python each call takes the GIL away, which costs the sender two wake-ups.
///
/// A buffer that follows a quiet spell goes at once. A sender may also be waiting for what is held,
/// so after each hold that has gathered little, twice as many runs go at once as the last time.
class Gathering {
 public:
  /// Python's own interval for switching threads.
  static constexpr Seconds period = std::chrono::milliseconds(5);
  /// While buffers keep coming, a hold goes on until it has this many, for up to four periods.
  static constexpr u32 enough = 16;

  /// `waiting` buffers have arrived. If it returns false, they must be delivered.
  bool holds(u32 waiting, bool urgent, Seconds now) {
    const Seconds quiet = now - last_arrival_;
    const bool busy = held_ >= 4 && quiet <= std::min(last_arrival_ - began_, period / 2);
    const bool early = now < due_ + (busy && held_ < enough ? 3 * period : Seconds(0));
    if (early && !urgent && free_runs_ == 0) {
      if (held_ == 0) began_ = now;
      if (std::exchange(held_, waiting) != waiting) last_arrival_ = now;
      return true;
    }
    if (held_ != 0 && !urgent) {
      free_runs_ = backoff_ = busy ? 0 : std::min(2 * backoff_ + 1, 1023U);
    } else if (early && free_runs_ != 0) {
      --free_runs_;
    }
    held_ = 0;
    due_ = now + period;
    return false;
  }

 private:
  Seconds due_{0};
  u32 held_ = 0;
  Seconds began_{0};
  Seconds last_arrival_{0};
  u32 free_runs_ = 0;
  u32 backoff_ = 0;
};

}  // namespace hoststream::detail::tap
