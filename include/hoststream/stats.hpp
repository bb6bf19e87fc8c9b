#pragma once

#include <cstdint>

namespace hoststream {

/// Once a channel has ended, `delivered + dropped + discarded` is the number of pushes that were
/// not answered `cancelled`. Fields are only ever appended.
struct Stats {
  /// Records that every subscriber has returned from, or that `receive` has handed out.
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

  friend bool operator==(const Stats&, const Stats&) = default;
};

}  // namespace hoststream
