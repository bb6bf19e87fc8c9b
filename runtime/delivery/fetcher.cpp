#include "delivery/fetcher.hpp"

#include <algorithm>

#include "ring/commits.hpp"
#include "system/trace.hpp"

namespace hoststream::detail {
namespace {

u32 batch_records(const Shape& shape, std::size_t batch_bytes) {
  const std::size_t asked =
      batch_bytes != 0 ? batch_bytes / shape.record_bytes : shape.capacity / 4;
  return std::clamp<std::size_t>(asked, 1, shape.capacity);
}

}  // namespace

Fetcher::Fetcher(State& state, u32 partition)
    : state_(state),
      progress_(state.progress[partition]),
      ring_(state.ring(partition)),
      source_(state.storage->producer_ring().partition(partition).data),
      queue_(state.storage->queue(partition)),
      batch_records_(batch_records(state.storage->shape(), state.options.batch_bytes)),
      gathered_(state.origin.cursor),
      issued_(gathered_),
      arrived_(gathered_) {}

bool Fetcher::pump() {
  bool worked = gather();
  if (gathered_ != issued_ && started_ - finished_ < in_flight_.size() && due()) {
    issue();
    worked = true;
  }
  if (finished_ != started_) {
    const Copy& oldest = in_flight_[finished_ % in_flight_.size()];
    if (queue_.reached(oldest.mark)) {
      arrived_ = oldest.end;
      progress_.copying.store(++finished_ != started_, std::memory_order_relaxed);
      add_to(progress_.beats, 1);
      worked = true;
    }
  }
  return worked;
}

// A batch ends at the ring's end, so that it takes one copy instead of two.
u32 Fetcher::wanted() const {
  return std::min(batch_records_, ring_.capacity - ring_.offset(position(issued_)));
}

bool Fetcher::gather() {
  const Cursor before = gathered_;
  while (waiting() < wanted()) {
    const Run run = read_run(ring_, gathered_, wanted() - waiting());
    if (run.end == gathered_) break;
    if (gathered_ == issued_) lingering_.restart();
    gathered_ = run.end;
  }
  return gathered_ != before;
}

bool Fetcher::due() const {
  if (waiting() >= wanted() || state_.draining > 0 || state_.producers_done) return true;
  // With the ring full and nothing else to deliver, no more can gather.
  if (progress_.read == issued_ && producer_blocked(ring_)) return true;
  // Behind a whole batch, these records would come no sooner, and small copies waste the link.
  if (position(issued_) - position(progress_.read) >= batch_records_) return false;
  return lingering_.elapsed() >= state_.options.linger;
}

void Fetcher::issue() {
  progress_.copying.store(true, std::memory_order_relaxed);  // The call itself may block.
  const Shape& shape = state_.storage->shape();
  const std::size_t size = shape.record_bytes;
  const TraceRange range("batch copy", waiting() * size);
  for (u32 at = position(issued_); at != position(gathered_);) {
    const u32 offset = ring_.offset(at);
    const u32 left = position(gathered_) - at;
    // Only a batch's last claim can cross the ring's end, and a message does not wrap there.
    const u32 count = shape.messages ? left : std::min(left, ring_.capacity - offset);
    queue_.copy(ring_.data + offset * size, source_ + offset * size, count * size);
    at += count;
  }
  in_flight_[started_ % in_flight_.size()] = {queue_.mark(), gathered_};
  ++started_;
  issued_ = gathered_;
}

}  // namespace hoststream::detail
