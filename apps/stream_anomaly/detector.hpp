// The windowed Gaussian detector for one series, on either backend.
#pragma once

#include <cmath>
#include <cstdint>
#include <hoststream/portable.hpp>

namespace anomaly {

struct WindowShape {
  std::uint32_t size;
  std::uint32_t step;  ///< From 1 to `size`.

  [[nodiscard]] HOSTSTREAM_HOST_DEVICE std::uint32_t pieces() const { return size / step; }
};

/// Values are multiplied by this first, which is exact, so that no difference overflows.
inline constexpr double headroom = 0.125;

/// What the detector keeps of a run of values. Runs are only ever joined, never taken apart, so an
/// outlier leaves no rounding error behind.
struct Moments {
  double count;
  // The mean is pivot + offset, and the pivot is one of the values. A single double would round a
  // mean near 1e9 by 1e-7.
  double pivot;
  double offset;
  double deviation;  ///< Kept instead of its square, which may not fit in a double.
};

HOSTSTREAM_HOST_DEVICE inline Moments join(const Moments& a, const Moments& b) {
  if (a.count == 0) return b;
  if (b.count == 0) return a;
  const double count = a.count + b.count;
  const double share_a = a.count / count;
  const double share_b = b.count / count;
  const double gap = (b.pivot - a.pivot) + (b.offset - a.offset);

  const double size = a.deviation + b.deviation + std::fabs(gap);
  const double scale = size > 0x1p400 ? 0x1p-600 : size < 0x1p-400 ? 0x1p600 : 1;
  const double unscale = size > 0x1p400 ? 0x1p600 : size < 0x1p-400 ? 0x1p-600 : 1;
  const auto square = [scale](double x) { return (x * scale) * (x * scale); };
  const double variance =
      share_a * square(a.deviation) + share_b * (square(b.deviation) + share_a * square(gap));
  return {count, a.pivot, a.offset + share_b * gap, std::sqrt(variance) * unscale};
}

/// Where a value stands against a window. Making a score of it needs no state, so any thread can.
struct Standing {
  double distance;
  double deviation;  ///< Zero only against an empty window.

  [[nodiscard]] HOSTSTREAM_HOST_DEVICE double score() const {
    if (deviation == 0) return 0;
    return 1 - std::erfc(distance / (deviation * 1.4142135623730951)) / 2;
  }
};

/// A series' state; value-initialize it. The values are cut into pieces of one step, which leave
/// the window whole. A full window is the last `shape.pieces()` of them and the start of the next.
///
/// The pieces lie in a ring that the caller keeps. After each lap, every slot is joined with all
/// behind it, so that the window is never more than three parts, however small the step.
class Detector {
 public:
  /// Measures a finite value against the window, then takes it in. `ring` has `shape.pieces()`
  /// slots and needs no initializing.
  HOSTSTREAM_HOST_DEVICE Standing observe(double value, WindowShape shape, Moments* ring) {
    const Moments one{1, value * headroom, 0, 0};
    const Standing standing = measure(one.pivot);

    piece_ = join(piece_, one);
    if (piece_.count == shape.step) store_piece(shape, ring);
    if (window_.count < shape.size) {
      window_ = join(window_, one);
    } else if (++gathered_ == shape.step) {
      gathered_ = 0;
      window_ = join(join(ring[slot_], lap_), piece_);
    }
    return standing;
  }

 private:
  [[nodiscard]] HOSTSTREAM_HOST_DEVICE Standing measure(double scaled) const {
    if (window_.count == 0) return {0, 0};
    return {std::fabs((scaled - window_.pivot) - window_.offset),
            window_.deviation == 0 ? 1e-6 * headroom : window_.deviation};
  }

  HOSTSTREAM_HOST_DEVICE void store_piece(WindowShape shape, Moments* ring) {
    ring[slot_] = piece_;
    lap_ = join(lap_, piece_);
    piece_ = {};
    if (++slot_ < shape.pieces()) return;
    Moments rest{};
    while (slot_ != 0) {
      --slot_;
      ring[slot_] = rest = join(ring[slot_], rest);
    }
    lap_ = {};
  }

  Moments window_;
  Moments lap_;    // The ring's slots before slot_. That slot holds the rest of the lap before.
  Moments piece_;  // The values since the last whole piece.
  std::uint32_t slot_;
  std::uint32_t gathered_;  // Values that wait to enter a full window.
};

/// The memory that one series takes.
inline std::uint64_t bytes_per_series(WindowShape shape) {
  return sizeof(Detector) + std::uint64_t{shape.pieces()} * sizeof(Moments);
}

}  // namespace anomaly
