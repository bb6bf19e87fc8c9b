// The running figures from which a Summary is made.
#pragma once

#include <cmath>

#include "tap/elements.hpp"

namespace hoststream::detail::tap {

// If either argument is NaN, these two may give either.
template <class Real>
HOSTSTREAM_INLINE Real lower(Real a, Real b) {
  return on_gpu ? fmin(a, b) : b < a ? b : a;
}
template <class Real>
HOSTSTREAM_INLINE Real higher(Real a, Real b) {
  return on_gpu ? fmax(a, b) : b > a ? b : a;
}

/// The figures of some elements. So that no square overflows or vanishes, the sums are of values
/// that have been divided by 2^(600 `scale`), where the scale is -1, 0 or 1.
struct Moments {
  HOSTSTREAM_INLINE static Moments of_none() { return {HUGE_VAL, -HUGE_VAL, 0, 0, 0, 0, -1}; }

  HOSTSTREAM_INLINE static Moments of(double value) {
    const double size = fabs(value);
    if (!(size < HUGE_VAL)) {
      Moments odd = of_none();
      odd.infinities = size == HUGE_VAL ? 1 : 0;
      odd.nans = 1 - odd.infinities;
      return odd;
    }
    const int scale = size > 0x1p400 ? 1 : size < 0x1p-400 ? -1 : 0;
    const double scaled = value * unit(-scale);
    return {value, value, scaled, scaled * scaled, 0, 0, scale};
  }

  HOSTSTREAM_INLINE void add(Moments other) {
    if (scale != other.scale) {
      raise_to(other.scale);
      other.raise_to(scale);
    }
    min = lower(min, other.min);
    max = higher(max, other.max);
    sum += other.sum;
    squares += other.squares;
    nans += other.nans;
    infinities += other.infinities;
  }

  HOSTSTREAM_INLINE Summary summary(u64 count) const {
    const auto finite = static_cast<double>(count - nans - infinities);
    const auto nan = from_bits<double>(u64{0x7ff8} << 48);
    if (finite == 0) return {count, nans, infinities, nan, nan, nan, nan};
    // Rounding must not take either figure beyond the values, which may be the largest that exist.
    const double mean = lower(higher(sum / finite * unit(scale), min), max);
    const double rms = lower(sqrt(squares / finite) * unit(scale), higher(fabs(min), fabs(max)));
    return {count, nans, infinities, min, max, mean, rms};
  }

  double min;
  double max;
  double sum;
  double squares;
  u64 nans;
  u64 infinities;
  int scale;

 private:
  HOSTSTREAM_INLINE static double unit(int of_scale) {
    return of_scale == 0 ? 1 : of_scale > 0 ? 0x1p600 : 0x1p-600;
  }

  HOSTSTREAM_INLINE void raise_to(int wanted) {
    HOSTSTREAM_NO_UNROLL
    for (; scale < wanted; ++scale) {
      sum *= unit(-1);
      squares = squares * unit(-1) * unit(-1);
    }
  }
};

/// The figures of up to 64 elements, in their own precision and with no check of each. Anything
/// that would make them wrong shows in the sum of squares.
template <class Real>
struct QuickMoments {
  HOSTSTREAM_INLINE void add(Real value) {
    min = lower(min, value);
    max = higher(max, value);
    sum += value;
    squares += value * value;
  }

  HOSTSTREAM_INLINE bool are_right() const {
    constexpr bool narrow = sizeof(Real) == 4;
    constexpr auto least = static_cast<Real>(narrow ? 0x1p-100 : 0x1p-800);
    constexpr auto most = static_cast<Real>(narrow ? 0x1p127 : 0x1p800);
    return squares <= most && (squares >= least || (min == 0 && max == 0));
  }
  HOSTSTREAM_INLINE Moments widened() const {
    return {min, max, sum, squares, 0, 0, squares == 0 ? -1 : 0};
  }

  Real min = HUGE_VALF;
  Real max = -HUGE_VALF;
  Real sum = 0;
  Real squares = 0;
};

/// Adds up the threads' figures, always in the same order, and gives the sum to the leader. The
/// threads share `slots`, which has one for each.
template <class Block>
HOSTSTREAM_INLINE void add_up(const Block& block, Moments* slots, Moments& own) {
  HOSTSTREAM_NO_UNROLL
  for (u32 left = block.size(); left > 1;) {
    const u32 half = (left + 1) / 2;
    if (block.rank() >= half && block.rank() < left) slots[block.rank()] = own;
    block.sync();
    if (block.rank() + half < left) own.add(slots[block.rank() + half]);
    left = half;
  }
}

}  // namespace hoststream::detail::tap
