#include "listeners/queue.hpp"

#include <utility>

namespace hoststream::detail {

ListenerQueue::ListenerQueue(int partition, RecordFormat format, std::size_t capacity_bytes)
    : partition_(partition),
      capacity_bytes_(capacity_bytes),
      // Enough for the capacity, even if every chunk is as empty as it can be when it is left.
      slots_(capacity_bytes /
                 (format.messages ? Chunk::capacity / 2 : Chunk::capacity - format.bytes) +
             2),
      chunks_(slots_) {}

std::size_t ListenerQueue::held_bytes() const {
  const u64 released = released_bytes_;  // First, so that the difference is never negative.
  return offered_bytes_ - released;
}

std::size_t ListenerQueue::room(std::size_t first) const {
  const std::size_t held = held_bytes();
  return held == 0 ? std::max(capacity_bytes_, first)
                   : capacity_bytes_ - std::min(held, capacity_bytes_);
}

u64 ListenerQueue::add(SharedChunk chunk) {
  Chunk::Extent lost;
  if (!takes_a_chunk()) {
    SharedChunk oldest;
    const std::scoped_lock lock(pop_mutex_);
    if (!takes_a_chunk() && chunks_.pop(oldest)) lost = oldest->filled;
  }
  released_bytes_ += lost.bytes;
  chunks_.push(chunk);
  return lost.records;
}

void ListenerQueue::expect(const Span& span) {
  offered_ += span.records.count;
  offered_bytes_ += span.bytes;
}

std::optional<Piece> ListenerQueue::next() {
  if (held_bytes() == 0) return std::nullopt;
  while (true) {
    if (auto piece = rest_of_chunk()) return piece;
    const std::scoped_lock lock(pop_mutex_);
    if (chunks_.read_available() == 0) return std::nullopt;
    // The poller has left our chunk by now, but may have added to it since the look above.
    if (auto piece = rest_of_chunk()) return piece;
    chunks_.pop(reading_);
    read_ = {};
  }
}

std::optional<Piece> ListenerQueue::rest_of_chunk() {
  if (!reading_) return std::nullopt;
  const Chunk::Extent filled = reading_->filled;
  if (filled.records == read_.records) return std::nullopt;
  const Chunk::Extent from = std::exchange(read_, filled);
  const RawRecords records{reading_->bytes.data() + from.bytes, filled.records - from.records,
                           partition_, reading_->sequence + from.records};
  return Piece{{records, filled.bytes - from.bytes}, reading_};
}

}  // namespace hoststream::detail
