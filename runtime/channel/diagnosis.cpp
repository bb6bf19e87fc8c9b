// How a channel stands: its counts, and what it waits for when it does not move.
#include <algorithm>
#include <hoststream/message.hpp>
#include <stdexcept>

#include "channel/port.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

std::optional<StallCause> waits_for(const Partition& partition, bool dropping, bool cancelled) {
  const Activity activity = partition.activity;
  if (activity == Activity::in_callback) return StallCause::callback;
  if (activity == Activity::stopped || activity == Activity::awaiting_turn) return std::nullopt;
  if (partition.has_undelivered()) return StallCause::no_consumer;
  if (partition.copying) return StallCause::copy;

  const bool blocked = producer_blocked(partition.ring);
  const bool leased = partition.released != partition.read;
  if (leased && (blocked || dropping || partition.held_up)) return StallCause::lease;
  if (blocked && !cancelled) return StallCause::producer;
  return std::nullopt;
}

}  // namespace

Stats ChannelPort::counts_of(const Partition& partition) const noexcept {
  const bool stopped = partition.stopped();
  Stats stats{.delivered = partition.delivered,
              .dropped = load<Scope::system>(partition.ring.host->lost[dropped_records]),
              .discarded = load<Scope::system>(partition.ring.host->lost[unpublished_records])};
  if (stopped) {
    // The tail stands still from now on, so the commit words keep the count for us.
    const Unread unread = count_unread(partition.ring, partition.read);
    stats.discarded += partition.taken - stats.delivered + partition.late;
    stats.discarded += config_.messages ? unread.claims : unread.records;
  } else {
    stats.fill = partition.measure_fill();
  }
  stats.blocked = partition.gauges.blocked();
  stats.peak_fill = std::max(stats.fill, partition.gauges.peak_fill());
  return stats;
}

Stats ChannelPort::counts() const noexcept {
  Stats all;
  for (const Partition& partition : partitions_) {
    const Stats one = counts_of(partition);
    all.delivered += one.delivered;
    all.dropped += one.dropped;
    all.discarded += one.discarded;
    all.fill = std::max(all.fill, one.fill);
    all.blocked = std::max(all.blocked, one.blocked);
    all.peak_fill = std::max(all.peak_fill, one.peak_fill);
  }
  return all;
}

Delivery ChannelPort::delivery() {
  Delivery now{.over = pollers_stopped()};
  now.pulled =
      is_pulled() && (leases_->has_fd() || leases_->receivers() != Leases::Receivers::nobody);
  const std::optional<u64> promised = first_source_->promised();
  for (const Partition& partition : partitions_) {
    const u64 handled =
        partition.delivered + load<Scope::system>(partition.ring.host->lost[dropped_records]);
    now.activity +=
        handled + partition.taken + partition.beats + listeners_.oldest_call(partition.index);
    if (promised) now.arrivals = handled;
    now.pending |= is_pulled() && partition.has_undelivered();
  }
  now.awaited = now.arrivals < promised.value_or(0);
  return now;
}

int ChannelPort::running_callbacks() const {
  return static_cast<int>(std::ranges::count_if(partitions_, [&](const Partition& partition) {
    const Activity activity = partition.activity;
    const bool listening = !lifecycle_.cancelled() && listeners_.oldest_call(partition.index) != 0;
    return listening || activity == Activity::in_callback || activity == Activity::awaiting_turn;
  }));
}

void ChannelPort::check_reports() {
  const u64 size = load<Scope::system>(signals().status->too_long);
  if (size == 0) return;
  lifecycle_.fail(std::make_exception_ptr(std::length_error(
      message("a message of ", size, " bytes was dropped; this channel takes ",
              longest_message(config_.capacity), " at most. Split it; a ring of 128 KiB ",
              "or more takes ", Message::max_size, "."))));
}

std::optional<Backlog> ChannelPort::backlog() {
  if (!is_pulled() || lifecycle_.cancelled()) return std::nullopt;
  bool pending = false;
  u64 delivered = 0;
  for (const Partition& partition : partitions_) {
    pending |= partition.has_undelivered() || partition.held_up || producer_blocked(partition.ring);
    delivered += partition.delivered;
  }
  const auto receivers = leases_->receivers();
  if (!pending || receivers == Leases::Receivers::others) return std::nullopt;
  // A thread that has received before gets this long to hand that job to another. If nobody has
  // received yet, a thread may still be about to, and `on_stall` has its say first.
  Seconds patience = std::chrono::milliseconds(250);
  if (receivers == Leases::Receivers::nobody) {
    patience += 1.25 * std::min(core_.settings().stall_timeout, Seconds(3));
  }
  return Backlog{delivered, patience,
                 "records are waiting, the channel has no subscriber, and no other thread has "
                 "called receive. Subscribe; or call close, receive until the end, and then "
                 "finish; or cancel, to discard them."};
}

Sample ChannelPort::sample(u32 index, const Sample& last, Overview& overview) {
  Partition& partition = partitions_[index];
  const u64 dropped = load<Scope::system>(partition.ring.host->lost[dropped_records]);
  const Cursor released = partition.released;
  if (released != last.progress[0] || released == partition.read) dropped_before_[index] = dropped;
  Sample now{waits_for(partition, dropped != dropped_before_[index], lifecycle_.cancelled()),
             {released, partition.beats, partition.delivered}};
  if (!partition.stopped()) {
    partition.gauges.note_blocked(producer_blocked(partition.ring));
    partition.measure_fill();
    holding_.look(partition);
  }
  if (listeners_.any()) {
    if (lifecycle_.cancelled())
      listeners_.wake();  // A stuck callback may keep the pollers from it.
    // A poller that waits for a listener is not stalled by itself.
    if (listeners_.holds_up(index)) now.cause.reset();
    if (const u64 began = listeners_.oldest_call(index)) now = {StallCause::listener, {began}};
  }
  if (subscribers_.in_on_end()) now.cause = StallCause::callback;
  // A slow per-record callback is no stall: make its loop come up and show its progress.
  if (now == last && now.cause == StallCause::callback) partition.interrupt.set(true);
  overview.kernel_blocked |=
      (now.cause || listeners_.holds_up(index)) && producer_blocked(partition.ring);
  overview.results += partition.taken;
  return now;
}

const char* ChannelPort::explain(StallCause cause) const {
  switch (cause) {
    case StallCause::callback:
      return "a callback has not returned. A CUDA call there that waits for the kernel "
             "(cudaDeviceSynchronize, cudaFree, cudaMemcpy, a first launch) never will, because "
             "the kernel waits for the callback. Move such work to another thread, or cancel. "
             "A sink's callback may just be waiting for its disk or its server.";
    case StallCause::listener:
      return "the callback of a blocking listener has not returned, so the channel will wait once "
             "that listener's queue is full. If it may lose records, set its overflow to drop.";
    case StallCause::lease:
      return "a lease has not been released, and the ring is reused only up to the oldest one. "
             "Release it; copy the records that you need to keep.";
    case StallCause::no_consumer:
      return "records are waiting, but the channel has no subscriber and nobody calls receive. "
             "Subscribe or listen before the first writer(), or receive before waiting for the "
             "kernel; "
             "where launches block (CUDA_LAUNCH_BLOCKING, a profiler), on another thread. "
             "A loop that pauses on purpose can ignore this cause in on_stall.";
    case StallCause::copy:
      return "a batch-mode copy has not completed, or that of a tap. It is held up by another "
             "thread's cudaFree or first launch of a kernel (use preload), by device-to-host "
             "copies queued behind the kernel (a plain cudaMemcpy too; call drain first), by "
             "CUDA_DEVICE_MAX_CONNECTIONS=1, "
             "or by a profiler that serializes kernels. "
             "Zero-copy mode has none of these limits.";
    default:
      return "a producer waits for room, but the push before it has not completed. The kernel is "
             "paused in a debugger, or a profiler is replaying it; run ncu with --replay-mode "
             "application.";
  }
}

}  // namespace hoststream::detail
