#include "channel/watchdog.hpp"

#include <algorithm>
#include <cstdio>
#include <optional>

#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// What a partition is waiting for, and the counters that would show it moving.
struct Sample {
  std::optional<StallCause> cause;
  u64 beats = 0;
  u64 delivered = 0;
  Cursor tail = 0;

  friend bool operator==(const Sample&, const Sample&) = default;
};

std::optional<StallCause> pending_on(const State& state, u32 partition, Cursor tail) {
  const Progress& progress = state.progress[partition];
  const Activity activity = progress.activity;
  if (activity == Activity::in_callback || state.in_on_end) return StallCause::callback;
  if (activity == Activity::stopped || activity == Activity::awaiting_turn) return std::nullopt;
  if (progress.has_undelivered()) return StallCause::no_consumer;
  if (progress.copying) return StallCause::copy;

  const Ring ring = state.ring(partition);
  const bool blocked = producer_blocked(ring);
  const bool leased = tail != progress.read;
  if (leased && (blocked || committed(ring, ticket(progress.read)))) return StallCause::lease;
  if (blocked && !state.cancelled) return StallCause::producer;
  return std::nullopt;
}

Sample take_sample(const State& state, u32 partition) {
  const Progress& progress = state.progress[partition];
  const Cursor tail = load<Scope::system>(state.ring(partition).words->tail);
  return {pending_on(state, partition, tail), progress.beats, progress.delivered, tail};
}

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
             "kernel (a plain cudaMemcpy too; call drain first), by CUDA_DEVICE_MAX_CONNECTIONS=1, or by a profiler that serializes kernels. "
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
  struct Watch {
    Sample last;
    Stopwatch unchanged;
  };
  const Seconds timeout = state.options.stall_timeout;
  const Seconds tick = std::min<Seconds>(timeout / 8, std::chrono::milliseconds(50));
  std::vector<Watch> watches(state.partitions());
  bool reported = false;
  while (true) {
    const std::uint32_t seen = state.changes.rings();
    if (state.ended || state.abandoned) return;
    bool stalled = false;
    for (u32 p = 0; p < watches.size(); ++p) {
      Watch& watch = watches[p];
      const Sample now = take_sample(state, p);
      if (now != watch.last || !now.cause) {
        watch = {now, {}};
        continue;
      }
      // A slow per-record callback is no stall: make its loop come up and show its progress.
      if (now.cause == StallCause::callback) state.progress[p].interrupt.set(true);
      if (watch.unchanged.elapsed() < timeout) continue;
      if (!reported) report(state, *now.cause, p, watch.unchanged.elapsed());
      reported = stalled = true;
    }
    reported = stalled;
    state.changes.sleep(seen, tick);
  }
}

}  // namespace hoststream::detail
