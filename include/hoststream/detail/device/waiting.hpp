// How a GPU thread waits without splitting its warp. docs/protocol.md explains why that matters.
//
// A thread *yields* when it sleeps, or when it runs the YIELD instruction that ptxas puts into code
// that polls memory. Lanes that were waiting for it at the end of an `if` then go on alone, and the
// two parts run the rest of the kernel apart. So a waiting thread first *holds* its warp: it spins
// without yielding. Holding is only ever for a limited time, so nothing here affects correctness.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// Always true, but ptxas cannot tell, nor move the test: it is whether c * (c + 1) is even, for a
/// reading c of the clock.
HOSTSTREAM_INLINE bool opaque_true() {
  u32 even = 0;
#ifdef __CUDA_ARCH__
  asm volatile("{ .reg .u32 c; mov.u32 c, %%clock; mad.lo.u32 %0, c, c, c; }" : "=r"(even));
#endif
  return even % 2 == 0;
}

/// Calls `body` `turns` times, at least once, in a loop into which ptxas puts no YIELD.
///
/// From sm_90 on, ptxas yields in a loop that polls only if a polled value decides whether the loop
/// is entered, or whether it or a loop around it ends. So `turns` must not depend on such a value
/// or on shared memory, `body` cannot end the loop, and the caller must not return what it polled.
template <class Body>
HOSTSTREAM_INLINE void count_turns(u32 turns, Body body) {
  if (!opaque_true()) return;
  HOSTSTREAM_NO_UNROLL
  do {
    body();
  } while (--turns != 0);
}

/// Calls `attempt` until it returns true, and yields only if `attempt` sleeps.
///
/// The loops only count, and skip their bodies once the wait is over. They grow, so that the
/// skipping takes about the square root of the turns taken, and together they have 2^62 turns.
template <class Attempt>
HOSTSTREAM_INLINE void repeat_until(Attempt attempt) {
  if constexpr (on_gpu) {
    bool over = false;
    if (!opaque_true()) return;
    HOSTSTREAM_NO_UNROLL
    for (u32 turns = 2; turns != 0; turns *= 8) {
      if (over) continue;
      count_turns(turns, [&] {
        if (!over) count_turns(turns, [&] { over = over || attempt(); });
      });
    }
  } else {
    while (!attempt()) {
    }
  }
}

/// A wait holds its warp for this long by itself, and for as long as it is *excused*: while there
/// is a sign, no older than this, that it does not wait for a lane of its own warp ...
inline constexpr u32 hold_nanoseconds = 500'000;
/// ... but no longer than this, since the host in turn may be waiting for such a lane.
inline constexpr u32 longest_hold_nanoseconds = 1'000'000'000;

/// The GPU's time, as it is kept in excuses. It wraps after 4.3 s.
HOSTSTREAM_INLINE u32 short_time() { return static_cast<u32>(nanoseconds()); }

/// True if `time` is less than `span` ago. Another thread may have noted it just after `now`.
HOSTSTREAM_INLINE constexpr bool recent(u32 time, u32 now, u32 span) {
  return now - time + span < 2 * span;
}

/// After a wait has held in vain, no wait on that channel holds for this many times as long. So
/// lanes that do wait for each other lose only a few percent of their time.
inline constexpr u32 rest_factor = 32;

/// How some threads wait.
enum class Manner : Byte {
  as_a_warp,  ///< They fill their warps, so they can sleep and split nothing.
  holding,    ///< They hold their warp for a while, and sleep after that.
  sleeping    ///< They would hold up lanes that they wait for, so they sleep at once.
};

/// The pauses of one wait.
class Patience {
 public:
  HOSTSTREAM_INLINE Patience(Anchor& anchor, Manner manner) : anchor_(anchor) {
    if (on_gpu && manner == Manner::holding && !holding_rests()) holding_since_ = short_time() | 1;
  }

  HOSTSTREAM_INLINE bool holds() const { return holding_since_ != 0; }

  /// Lets about `duration` nanoseconds pass.
  HOSTSTREAM_INLINE void pause(u32 duration) { pause(duration, holding_since_); }
  HOSTSTREAM_INLINE void pause(u32 duration, u32 excused_at) {
    if (holds() && runs_out(excused_at)) holding_since_ = 0;
    if (holds()) {
      spin(duration);
    } else if (duration > longest_plain_sleep) {
      pause_in_full(duration);
    } else {
      detail::pause(duration);
    }
  }

  /// Longer pauses ration reads of the link, so they must not end early.
  static constexpr u32 longest_plain_sleep = 16'000;

 private:
  HOSTSTREAM_INLINE bool holding_rests() const {
    return nanoseconds() < load<Scope::device>(anchor_.no_holding_until);
  }

  HOSTSTREAM_INLINE bool runs_out(u32 excused_at) const {
    const u32 now = short_time() | 1;
    const u32 held = now - holding_since_;
    if (held < hold_nanoseconds) return false;
    if (holding_rests()) return true;
    if (held < longest_hold_nanoseconds && recent(excused_at, now, hold_nanoseconds)) return false;
    store<Scope::device>(anchor_.no_holding_until, nanoseconds() + u64{held} * rest_factor);
    return true;
  }

  Anchor& anchor_;
  u32 holding_since_ = 0;  // An odd time, or 0 if it does not hold.
};

/// A lane that has gone to sleep wakes only when the rest of its warp yields. If it has a claim,
/// the records behind that wait as well. So it leaves this stamp of the launch and the time, and
/// the launch's pushes then yield. The time matters because a graph's replays share their number.
HOSTSTREAM_INLINE u64 sleepers_stamp() {
  return nanoseconds() >> 16 << 16 | launch_number() % 65536;
}

HOSTSTREAM_INLINE void yield_to_sleepers(u64 stamp) {
  constexpr u64 valid_nanoseconds = 10'000'000'000;
  const u64 age = sleepers_stamp() - stamp;
  if (age % 65536 == 0 && age < valid_nanoseconds) pause(0);
}

}  // namespace hoststream::detail
