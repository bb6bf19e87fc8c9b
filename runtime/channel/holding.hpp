#pragma once

#include <mutex>
#include <span>
#include <vector>

#include "channel/partition.hpp"

namespace hoststream::detail {

/// Tells a channel's waiting lanes when to stop holding their warps, since only the host can see
/// what they wait for. docs/protocol.md explains this under "Keeping a warp whole".
class Holding {
 public:
  /// A hole that lasts this long belongs to a lane that is held up or asleep.
  static constexpr Seconds longest_hole = std::chrono::microseconds(500);

  Holding(std::span<const Partition> partitions, Seconds stall_timeout);

  /// True if the poller's next claim is not committed, although a later one has been made.
  static bool has_hole(const Partition& partition);
  /// From a poller that has stood at a hole for `longest_hole`, and once it has gone on.
  void note_lasting_hole(const Partition& partition);
  void note_hole_filled(const Partition& partition);
  /// From the watchdog, since the poller may be in a callback that waits for a lane that is held
  /// up.
  void look(const Partition& partition);

 private:
  struct Watch {
    bool at_hole = false;
    Cursor tail = 0;
    Stopwatch waited;  ///< By a producer, while the tail has stood still.
  };

  void let_sleep_after(Seconds held);
  void tell_kernels();

  std::span<const Partition> partitions_;
  Seconds longest_hold_;
  std::mutex mutex_;  // Guards what follows.
  std::vector<Watch> watches_;
  bool some_have_slept_ = false;
  Stopwatch since_sleep_;
  Seconds sleep_for_{0};
  u64 flags_ = 0;
};

}  // namespace hoststream::detail
