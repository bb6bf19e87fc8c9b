#include "delivery/poller.hpp"

#include <algorithm>
#include <hoststream/error.hpp>

#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// Room returns to the producers a run at a time, so a run is a small part of the ring.
u32 run_records(const Shape& shape) {
  constexpr u32 most_bytes = 128 << 10;
  return std::max(1U, std::min(shape.capacity / 8, most_bytes / shape.record_bytes));
}

}  // namespace

Poller::Poller(State& state, u32 partition, Consumer& consumer)
    : state_(state),
      progress_(state.progress[partition]),
      consumer_(consumer),
      partition_(partition),
      ring_(state.ring(partition)),
      record_bytes_(state.storage->shape().record_bytes),
      run_records_(run_records(state.storage->shape())),
      messages_(state.storage->shape().messages),
      sequence_(state.origin.sequence) {
  if (state.storage->shape().batch) fetcher_.emplace(state, partition);
}

void Poller::run() {
  Waiter waiter = state_.waiter_on(state_.changes);
  while (!state_.cancelled) {
    const bool no_more_commits = state_.producers_done;  // Read before we look for commits.
    const bool fetched = fetch();
    const bool delivered = deliver();
    if (release() || fetched || delivered) {
      waiter.reset();
      continue;
    }
    // A cancel leaves holes too, but those stay, so that the audit can count them.
    if (no_more_commits && !progress_.has_undelivered() && !state_.cancelled) {
      if (fetcher_ && fetch_failed_ && read() == fetcher_->arrived()) break;
      if (!committed(ring_, ticket(read())) && !step_over_hole()) break;
    }
    waiter.pause();
  }
}

bool Poller::fetch() {
  if (!fetcher_ || fetch_failed_) return false;
  try {
    return fetcher_->pump();
  } catch (const Error&) {
    state_.fault(std::current_exception());
    fetch_failed_ = true;
    progress_.copying = false;
    return true;
  }
}

bool Poller::deliver() {
  const bool ready = consumer_.ready(partition_);
  progress_.held_up.store(!ready && committed(ring_, ticket(read())), std::memory_order_relaxed);
  if (!ready) return false;
  const Cursor from = read();
  const u32 to_end = ring_.capacity - ring_.offset(position(from));
  // The message that reaches the ring's end runs on past it, and the next one does not follow it.
  const Run run = read_run(ring_, from, messages_ ? std::min(run_records_, to_end) : run_records_,
                           fetcher_ ? std::optional(fetcher_->arrived()) : std::nullopt);
  if (run.end == from) {
    // A fetcher stops short of such a word, so our run has not looked at it.
    if (!(fetcher_ ? read_run(ring_, from, 1) : run).misplaced) return false;
    throw Error(
        message("the ring is corrupt: a kernel wrote out of bounds, or a profiler replayed "
                "one. Run ncu with --replay-mode application."));
  }
  const u32 count = messages_ ? run.claims : run.count;
  add_to(progress_.taken, count);
  progress_.read.store(run.end, std::memory_order_release);

  if (!messages_ && to_end < count) {
    hand_over(position(from), to_end, from);
    hand_over(0, count - to_end, run.end);
  } else {
    hand_over(position(from), count, run.end);
  }
  return true;
}

void Poller::hand_over(u32 start, u32 count, Cursor reached) {
  const Byte* data = ring_.data + std::size_t{ring_.offset(start)} * record_bytes_;
  consumer_.take({data, count, static_cast<int>(partition_), sequence_}, reached);
  sequence_ += count;
}

bool Poller::release() {
  const Cursor tail = consumer_.released(partition_);
  if (tail == progress_.released.load(std::memory_order_relaxed)) return false;
  // If a hole's owner is alive after all, against `close`'s word, nobody else may get its slots.
  if (!passed_hole_) release_until(ring_, tail);
  progress_.released.store(tail, std::memory_order_release);
  return true;
}

bool Poller::step_over_hole() {
  const auto next = next_committed(ring_, read());
  if (!next) return false;
  passed_hole_ = true;
  progress_.read = *next;
  if (fetcher_) fetcher_->jump_to(*next);
  return true;
}

}  // namespace hoststream::detail
