#include "channel/poller.hpp"

#include <algorithm>
#include <utility>

#include "system/text.hpp"

namespace hoststream::detail {

Poller::Poller(Lifecycle& lifecycle, const ChannelConfig& config, Partition& partition,
               Fanout& listeners, Holding& holding, std::unique_ptr<Source> source,
               u64 first_sequence)
    : lifecycle_(lifecycle),
      partition_(partition),
      listeners_(listeners),
      holding_(holding),
      source_(std::move(source)),
      ring_(partition.ring),
      record_bytes_(config.record_bytes),
      // Room returns to the producers a run at a time, so a run is a small part of the ring.
      run_records_(std::max(1U, std::min(config.capacity / 8, config.run_bytes / record_bytes_))),
      messages_(config.messages),
      sequence_(first_sequence) {}

Step Poller::step(Consumer& consumer) noexcept {
  if (done_ || lifecycle_.cancelled()) return Step::done;
  const bool no_more_commits = lifecycle_.reached(Phase::producers_done);  // Before we look.
  try {
    const bool advanced = source_->advance();
    const bool delivered = deliver(consumer);
    const bool released = release(consumer);
    watch_for_hole(delivered);
    if (released || advanced || delivered) return Step::worked;
  } catch (...) {
    lifecycle_.abort(std::current_exception(), Lifecycle::inexact);
    return Step::done;
  }
  // A cancel leaves holes too, but those stay, so that the audit can count them.
  if (!no_more_commits || partition_.has_undelivered() || lifecycle_.cancelled()) return Step::idle;
  if (source_->dry_at(read())) {
    done_ = true;
  } else if (!committed(ring_, ticket(read()))) {
    if (step_over_hole()) return Step::worked;
    done_ = true;
  }
  return done_ ? Step::done : Step::idle;
}

/// Padding ends a run, so blocks that each flush a few staged records make many short runs. Giving
/// room back after each would take longer than delivering it, so they share one step.
bool Poller::deliver(Consumer& consumer) {
  constexpr u32 fetch_ahead_bytes = 8 * line_bytes;
  constexpr u32 most_runs = 16;
  const Cursor from = read();
  for (u32 runs = 1; deliver_run(consumer) == Delivered::up_to_padding; ++runs) {
    const bool enough = runs == most_runs || position(read()) - position(from) >= run_records_;
    if (enough || lifecycle_.cancelled()) break;
    const u32 ahead = ring_.offset(position(read()) + fetch_ahead_bytes / record_bytes_);
    __builtin_prefetch(ring_.data + std::size_t{ahead} * record_bytes_);
  }
  return read() != from;
}

Poller::Delivered Poller::deliver_run(Consumer& consumer) {
  const Cursor from = read();
  const bool ready = consumer.ready(partition_.index);
  partition_.held_up.store(!ready && committed(ring_, ticket(from)), std::memory_order_relaxed);
  if (!ready) return Delivered::all_for_now;
  const u32 to_end = ring_.capacity - ring_.offset(position(from));
  // The message that reaches the ring's end runs on past it, and the next one does not follow it.
  const Run run =
      source_->next_run(from, messages_ ? std::min(run_records_, to_end) : run_records_);
  if (run.end == from) {
    if (!run.misplaced) return Delivered::all_for_now;
    throw Error(
        message("the ring is corrupt: a kernel wrote out of bounds, or a profiler replayed "
                "one. Run ncu with --replay-mode application."));
  }
  const u32 count = messages_ ? run.claims : run.count;
  add_to(partition_.taken, count);
  partition_.read.store(run.end, std::memory_order_release);
  look_for_peak(run);

  const auto hand_over = [&](u32 start, u32 records, Cursor reached) {
    const Byte* data = ring_.data + std::size_t{ring_.offset(start)} * record_bytes_;
    const RawRecords next{data, records, static_cast<int>(partition_.index), sequence_};
    listeners_.offer(next);
    consumer.take(next, reached);
    sequence_ += records;
  };
  if (!messages_ && to_end < count) {
    hand_over(position(from), to_end, from);
    hand_over(0, count - to_end, run.end);
  } else {
    hand_over(position(from), count, run.end);
  }
  const bool padded = position(run.end) - position(from) != run.count;
  return padded ? Delivered::up_to_padding : Delivered::all_for_now;
}

/// Measuring the fill reads words that the GPU is about to write, so it is done only where a peak
/// is likely: when the poller finds that it has fallen behind, or holds more of the ring than ever
/// before.
void Poller::look_for_peak(const Run& run) {
  const u32 held =
      position(run.end) - position(partition_.released.load(std::memory_order_relaxed));
  const bool was_behind = std::exchange(behind_, run.count >= run_records_);
  if (held <= most_held_ && (was_behind || !behind_)) return;
  most_held_ = std::max(most_held_, held);
  partition_.measure_fill();
}

bool Poller::release(Consumer& consumer) noexcept {
  // Once delivery is over, the tail stands still, so that the commit words keep the counts.
  if (partition_.stopped()) return false;
  const Cursor tail = consumer.released(partition_.index);
  const Cursor before = partition_.released.load(std::memory_order_relaxed);
  if (tail == before) return false;
  partition_.gauges.note_blocked(producer_blocked(ring_));
  // If a hole's owner is alive after all, against `close`'s word, nobody else may get its slots.
  if (!partition_.first_hole) release_until(ring_, before, tail);
  partition_.released.store(tail, std::memory_order_release);
  return true;
}

/// A hole is a claim that will never be committed, since its kernel has trapped.
bool Poller::step_over_hole() {
  const auto next = next_committed(ring_, read());
  if (!next) return false;
  if (!partition_.first_hole) partition_.first_hole = read();
  partition_.read = *next;
  source_->skip_to(*next);
  return true;
}

void Poller::watch_for_hole(bool has_moved) {
  if (has_moved || !Holding::has_hole(partition_)) {
    at_hole_.reset();
    if (std::exchange(hole_reported_for_, std::nullopt)) holding_.note_hole_filled(partition_);
    return;
  }
  if (!at_hole_) at_hole_.emplace();
  const Cursor now = wanted(ring_);
  if (hole_reported_for_ == now || at_hole_->elapsed() < Holding::longest_hole) return;
  hole_reported_for_ = now;
  holding_.note_lasting_hole(partition_);
}

std::optional<Awaited> Poller::awaited() const {
  const auto asked = WatchedWord::as_now(ring_.host->wanted);
  if (Holding::has_hole(partition_) && hole_reported_for_ != asked.value) return std::nullopt;
  const u32 next = ticket(read());
  const auto commit = WatchedWord::as_now(ring_.commit_word(next));
  const bool packets = ring_.packet_words != 0;
  const auto packet =
      packets ? WatchedWord::as_now(*ring_.packet(next, ring_.packet_words)) : commit;
  // A packet's first word is enough here, since it will not change again when the others come.
  const bool came_meanwhile = tag_of(commit.value) == ring_.lap(next) ||
                              (packets && tag_of(packet.value) == ring_.packet_lap(next));
  if (done_ || (came_meanwhile && !partition_.held_up) || !source_->idle()) return std::nullopt;
  return Awaited{commit, packet, asked};
}

}  // namespace hoststream::detail
