#include "channel/watchdog.hpp"

#include <algorithm>
#include <cstdio>
#include <optional>

#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// Watches one partition for pending work that does not move.
class Watch {
 public:
  /// Looks again, `passed` after the last time.
  void update(State& state, u32 partition, Seconds passed) {
    Progress& progress = state.progress[partition];
    const Ring ring = state.ring(partition);
    const u64 dropped = load<Scope::system>(ring.words->dropped);
    if (progress.released != last_.released || progress.released == progress.read) {
      dropped_before_ = dropped;
    }
    const Sample now{pending_on(state, progress, ring, dropped != dropped_before_), progress.beats,
                     progress.delivered, progress.released};
    const bool stuck = now.cause && now == last_;
    last_ = now;
    stuck_for = stuck ? stuck_for + passed : Seconds(0);
    reported = reported && stuck;
    // A slow per-record callback is no stall: make its loop come up and show its progress.
    if (stuck && now.cause == StallCause::callback) progress.interrupt.set(true);
  }
  [[nodiscard]] std::optional<StallCause> cause() const { return last_.cause; }

  Seconds stuck_for{0};
  bool reported = false;

 private:
  struct Sample {
    std::optional<StallCause> cause;
    u64 beats = 0;
    u64 delivered = 0;
    Cursor released = 0;
    friend bool operator==(const Sample&, const Sample&) = default;
  };

  static std::optional<StallCause> pending_on(const State& state, const Progress& progress,
                                              const Ring& ring, bool dropping) {
    const Activity activity = progress.activity;
    if (activity == Activity::in_callback || state.in_on_end) return StallCause::callback;
    if (activity == Activity::stopped || activity == Activity::awaiting_turn) return std::nullopt;
    if (progress.has_undelivered()) return StallCause::no_consumer;
    if (progress.copying) return StallCause::copy;

    const bool blocked = producer_blocked(ring);
    const bool leased = progress.released != progress.read;
    if (leased && (blocked || dropping || progress.held_up)) return StallCause::lease;
    if (blocked && !state.cancelled) return StallCause::producer;
    return std::nullopt;
  }

  Sample last_;
  u64 dropped_before_ = 0;  // When the tail last moved, or nothing was leased.
};

const char* explanation(StallCause cause) {
  switch (cause) {
    case StallCause::callback:
      return "a callback has not returned. A CUDA call there that waits for the kernel "
             "(cudaDeviceSynchronize, cudaFree, cudaMemcpy, a first launch) never will, because "
             "the kernel waits for the callback. Move such work to another thread, or cancel.";
    case StallCause::lease:
      return "a lease has not been released, and the ring is reused only up to the oldest one. "
             "Release it; copy the records that you need to keep.";
    case StallCause::no_consumer:
      return "records are waiting, but the channel has no subscriber and nobody calls receive. "
             "Subscribe before the first writer(), or receive before waiting for the kernel; "
             "where launches block (CUDA_LAUNCH_BLOCKING, a profiler), on another thread.";
    case StallCause::copy:
      return "a batch-mode copy has not completed. It is held up by another thread's cudaFree or "
             "first launch of a kernel (use preload), by device-to-host copies queued behind the "
             "kernel (a plain cudaMemcpy too; call drain first), by CUDA_DEVICE_MAX_CONNECTIONS=1, "
             "or by a profiler that serializes kernels. "
             "Zero-copy mode has none of these limits.";
    case StallCause::producer:
      break;
  }
  return "a producer waits for room, but the push before it has not completed. The kernel is "
         "paused in a debugger, or a profiler is replaying it; run ncu with --replay-mode "
         "application.";
}

void report(State& state, StallCause cause, u32 partition, Seconds duration) {
  const Stall stall{cause, static_cast<int>(partition), duration,
                    message("partition ", partition, " has made no progress for ",
                            time_text(duration), ": ", explanation(cause)),
                    [&state] { state.cancel(); }};
  if (state.options.on_stall) {
    state.call_user([&] { state.options.on_stall(stall); });
  } else {
    std::fputs((stall.message + "\n").c_str(), stderr);
  }
}

}  // namespace

void watch_for_stalls(State& state) {
  const Seconds timeout = state.options.stall_timeout;
  const Seconds tick = std::min<Seconds>(timeout / 8, std::chrono::milliseconds(50));
  std::vector<Watch> watches(state.partitions());
  Stopwatch since_last;
  while (true) {
    const std::uint32_t seen = state.changes.rings();
    if (state.ended || state.abandoned) return;
    // Time for which the whole process was suspended does not count.
    const Seconds passed = std::min(since_last.elapsed(), 2 * tick);
    since_last.restart();
    for (u32 p = 0; p < watches.size(); ++p) {
      Watch& watch = watches[p];
      watch.update(state, p, passed);
      const auto cause = watch.cause();
      if (!cause || watch.stuck_for < timeout) continue;
      const bool known = std::ranges::any_of(
          watches, [&](const Watch& other) { return other.reported && other.cause() == cause; });
      if (!known) report(state, *cause, p, watch.stuck_for);
      watch.reported = true;
    }
    state.changes.sleep(seen, tick);
  }
}

}  // namespace hoststream::detail
