#include "channel/watchdog.hpp"

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <optional>

#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// What pending work waits for, if there is any, and counters that move when it does.
struct Sample {
  std::optional<StallCause> cause;
  std::array<u64, 3> progress{};
  friend bool operator==(const Sample&, const Sample&) = default;
};

/// Watches one partition for pending work that does not move.
struct Watch {
  /// Takes a new sample, `passed` after the last. Returns true if nothing has moved.
  bool note(const Sample& now, Seconds passed) {
    const bool stuck = now.cause && now == last;
    last = now;
    stuck_for = stuck ? stuck_for + passed : Seconds(0);
    reported = reported && stuck;
    return stuck;
  }

  Sample last;
  Seconds stuck_for{0};
  bool reported = false;
};

std::optional<StallCause> pending_on(const State& state, const Progress& progress, const Ring& ring,
                                     bool dropping) {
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

/// True if every reader has long waited for a record, and the only thread that has written any
/// waits for the kernel.
bool waits_for_itself(const State& state, const FeedLink& feed) {
  const u64 writer = feed.first_writer;
  if (writer == 0 || writer != state.waiting_thread || feed.several_writers) {
    return false;
  }
  return std::ranges::all_of(feed.words, [](const FeedWords& words) {
    const Head head = head_of(words);
    return !head.closed() && load<Scope::system>(words.parked) == head.written() + 1;
  });
}

Sample sample_feed(const State& state, const FeedLink& feed, u32 partition) {
  const u64 taken = taken_of(feed.words[partition]);
  const u64 written = head_of(feed.words[partition]).written();
  if (written != taken && feed.reading_due) return {StallCause::reader, {taken}};
  if (feed.queued[partition] > 0) return {StallCause::reservation, {written}};
  if (partition == 0 && waits_for_itself(state, feed)) {
    u64 results = 0;  // Other threads of the kernel may still be at work.
    for (const Progress& progress : state.progress) results += progress.taken;
    return {StallCause::open_feed, {feed.stats().written, results}};
  }
  return {};
}

const char* explanation(StallCause cause) {
  switch (cause) {
    case StallCause::callback:
      return "a callback has not returned. A CUDA call there that waits for the kernel "
             "(cudaDeviceSynchronize, cudaFree, cudaMemcpy, a first launch) never will, because "
             "the kernel waits for the callback. Move such work to another thread, or cancel. "
             "A sink's callback may just be waiting for its disk or its server.";
    case StallCause::lease:
      return "a lease has not been released, and the ring is reused only up to the oldest one. "
             "Release it; copy the records that you need to keep.";
    case StallCause::no_consumer:
      return "records are waiting, but the channel has no subscriber and nobody calls receive. "
             "Subscribe before the first writer(), or receive before waiting for the kernel; "
             "where launches block (CUDA_LAUNCH_BLOCKING, a profiler), on another thread. "
             "A loop that pauses on purpose can ignore this cause in on_stall.";
    case StallCause::copy:
      return "a batch-mode copy has not completed. It is held up by another thread's cudaFree or "
             "first launch of a kernel (use preload), by device-to-host copies queued behind the "
             "kernel (a plain cudaMemcpy too; call drain first), by CUDA_DEVICE_MAX_CONNECTIONS=1, "
             "or by a profiler that serializes kernels. "
             "Zero-copy mode has none of these limits.";
    case StallCause::reader:
      return "records are waiting, but no kernel reads them. Launch it before you write more than "
             "the feed holds, and give every partition a block that is resident. If it may exit, "
             "call watch(stream) after the launch, and writes will throw.";
    case StallCause::reservation:
      return "a writer waits for its turn, but a reservation has not been committed or destroyed.";
    case StallCause::open_feed:
      return "the kernel waits for records, but the only thread that has written any waits for the "
             "kernel. Close the feed first, and flush a BufferedWriter before each read.";
    case StallCause::producer:
      break;
  }
  return "a producer waits for room, but the push before it has not completed. The kernel is "
         "paused in a debugger, or a profiler is replaying it; run ncu with --replay-mode "
         "application.";
}

class Watchdog {
 public:
  Watchdog(State& state, Tether channel)
      : state_(state),
        channel_(std::move(channel)),
        watches_(state.partitions()),
        dropped_before_(state.partitions()) {}

  void look(Seconds passed) {
    bool channel_busy = false;
    for (u32 p = 0; p < watches_.size(); ++p) {
      const Sample now = sample_channel(p);
      // A slow per-record callback is no stall: make its loop come up and show its progress.
      if (watches_[p].note(now, passed) && now.cause == StallCause::callback) {
        state_.progress[p].interrupt.set(true);
      }
      report_if_due(watches_, p, "partition ");
      channel_busy |= now.cause && producer_blocked(state_.ring(p));
    }

    // A kernel that waits for room in the channel cannot read, and that has its own report.
    const bool excused = channel_busy || state_.stop_requested || state_.producers_done;
    std::map<std::shared_ptr<FeedLink>, std::vector<Watch>> linked;
    for (const auto& feed : state_.feeds()) {
      std::vector<Watch>& watches = linked[feed] = std::move(feeds_[feed]);
      watches.resize(feed->words.size());
      for (u32 p = 0; p < watches.size(); ++p) {
        watches[p].note(excused ? Sample{} : sample_feed(state_, *feed, p), passed);
        report_if_due(watches, p, "feed partition ");
      }
    }
    feeds_ = std::move(linked);
  }

 private:
  Sample sample_channel(u32 partition) {
    const Progress& progress = state_.progress[partition];
    const Ring ring = state_.ring(partition);
    const u64 dropped = load<Scope::system>(ring.words->dropped);
    const Cursor released = progress.released;
    if (released != watches_[partition].last.progress[0] || released == progress.read) {
      dropped_before_[partition] = dropped;
    }
    return {pending_on(state_, progress, ring, dropped != dropped_before_[partition]),
            {released, progress.beats, progress.delivered}};
  }

  void report_if_due(std::vector<Watch>& watches, u32 partition, const char* name) {
    Watch& watch = watches[partition];
    const auto cause = watch.last.cause;
    if (!cause || watch.reported || watch.stuck_for < state_.options.stall_timeout) return;
    const bool known = std::ranges::any_of(
        watches, [&](const Watch& other) { return other.reported && other.last.cause == cause; });
    watch.reported = true;
    if (known) return;

    const Stall stall{*cause, static_cast<int>(partition), watch.stuck_for,
                      message(name, partition, " has made no progress for ",
                              time_text(watch.stuck_for), ": ", explanation(*cause)),
                      [channel = channel_] { channel.cancel(); }};
    if (state_.options.on_stall) {
      state_.call_user([&] { state_.options.on_stall(stall); });
    } else {
      std::fputs((stall.message + "\n").c_str(), stderr);
    }
  }

  State& state_;
  Tether channel_;
  std::vector<Watch> watches_;
  std::vector<u64> dropped_before_;  // When the tail last moved, or nothing was leased.
  std::map<std::shared_ptr<FeedLink>, std::vector<Watch>> feeds_;
};

}  // namespace

void watch_for_stalls(State& state, const Tether& channel) {
  const Seconds tick =
      std::min<Seconds>(state.options.stall_timeout / 8, std::chrono::milliseconds(50));
  Watchdog watchdog(state, channel);
  Stopwatch since_last;
  while (true) {
    const std::uint32_t seen = state.changes.rings();
    if (state.ended || state.abandoned) return;
    // Time for which the whole process was suspended does not count.
    const Seconds passed = std::min(since_last.elapsed(), 2 * tick);
    since_last.restart();
    watchdog.look(passed);
    state.changes.sleep(seen, tick);
  }
}

}  // namespace hoststream::detail
