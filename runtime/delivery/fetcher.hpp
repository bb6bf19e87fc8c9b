#pragma once

#include <array>

#include "channel/state.hpp"

namespace hoststream::detail {

/// Batch mode's one extra step. It reads commit words ahead of the poller and copies their records
/// from the device ring to the same offsets of the pinned one. The poller follows it up to
/// `arrived`, exactly as in zero-copy mode.
class Fetcher {
 public:
  Fetcher(State& state, u32 partition);

  /// Gathers, starts copies and notes finished ones. Returns true if any of that happened.
  bool pump();
  [[nodiscard]] Cursor arrived() const { return arrived_; }
  /// Goes on from behind a hole. No copy may be in flight.
  void jump_to(Cursor cursor) { gathered_ = issued_ = arrived_ = cursor; }

 private:
  struct Copy {
    std::uint64_t mark;
    Cursor end;
  };

  bool gather();
  [[nodiscard]] u32 waiting() const { return position(gathered_) - position(issued_); }
  [[nodiscard]] u32 wanted() const;
  [[nodiscard]] bool due() const;
  void issue();

  State& state_;
  Progress& progress_;
  Ring ring_;
  const Byte* source_;
  CopyQueue& queue_;
  u32 batch_records_;

  Cursor gathered_;
  Cursor issued_;
  Cursor arrived_;
  Stopwatch lingering_;
  std::array<Copy, 4> in_flight_{};
  u32 started_ = 0;
  u32 finished_ = 0;
};

}  // namespace hoststream::detail
