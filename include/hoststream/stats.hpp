#pragma once

#include <cstdint>
#include <hoststream/seconds.hpp>

namespace hoststream {

/// Once a channel has ended, `delivered + dropped + discarded` is the number of pushes that were
/// not answered `cancelled`. Fields are only ever appended.
struct Stats {
  /// Records that every subscriber has returned from, or that `receive` has handed out. They are in
  /// the queues of the listeners too, which have counts of their own.
  std::uint64_t delivered = 0;
  /// Records that found the ring full under Overflow::drop.
  std::uint64_t dropped = 0;
  /// Records left behind by a cancel, a callback that threw or a copy that failed.
  std::uint64_t discarded = 0;
  /// False if records may be missing from the counts, as after a device fault.
  bool exact = true;
  /// The share of the fullest partition's ring that is in use, from 0 to 1.
  double fill = 0;
  /// Delivery was cut short, by `cancel` or by a callback or sink that failed.
  bool cancelled = false;
  /// There has been a failure, which `finish` will throw.
  bool failed = false;
  /// For how long producers have waited for room, in the partition where that was longest. The host
  /// samples this, and can miss as much of each wait as one callback takes, up to 50 ms or so.
  Seconds blocked{0};
  /// The highest `fill` that the host has seen.
  double peak_fill = 0;

  /// It leaves out `blocked` and `peak_fill`, which differ from run to run.
  friend constexpr bool operator==(const Stats& a, const Stats& b) {
    return a.delivered == b.delivered && a.dropped == b.dropped && a.discarded == b.discarded &&
           a.exact == b.exact && a.fill == b.fill && a.cancelled == b.cancelled &&
           a.failed == b.failed;
  }
};

}  // namespace hoststream
