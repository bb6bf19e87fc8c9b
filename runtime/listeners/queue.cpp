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

u64 ListenerQueue::expect(const std::shared_ptr<Chunk>& chunk, const Span& span) {
  const Chunk::Extent start = chunk->filled;
  const bool is_new = std::exchange(newest_, chunk->sequence) != chunk->sequence;
  const u64 discarded = is_new ? add({chunk, start}) : 0;
  end_byte_.store(start.bytes + span.bytes, std::memory_order_relaxed);
  end_sequence_.store(span.end_sequence(), std::memory_order_release);
  offered_ += span.records.count;
  offered_bytes_ += span.bytes;
  return discarded;
}

u64 ListenerQueue::add(const Place& start) {
  Place oldest;
  if (chunks_.write_available() == 0) {
    const std::scoped_lock lock(pop_mutex_);
    if (chunks_.write_available() == 0) chunks_.pop(oldest);
  }
  chunks_.push(start);
  return release(oldest);
}

u64 ListenerQueue::discard_oldest() {
  Place oldest;
  std::unique_lock lock(pop_mutex_);
  chunks_.pop(oldest);
  lock.unlock();
  return release(oldest);
}

u64 ListenerQueue::release(const Place& oldest) {
  if (!oldest.chunk) return 0;
  const Chunk::Extent end = oldest.chunk->filled;
  released_bytes_ += end.bytes - oldest.at.bytes;
  return end.records - oldest.at.records;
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
  }
}

std::optional<Piece> ListenerQueue::rest_of_chunk() {
  if (!reading_.chunk) return std::nullopt;
  const Chunk& chunk = *reading_.chunk;
  Chunk::Extent end = chunk.filled;
  if (const u64 last = end_sequence_; last < chunk.sequence + end.records) {
    end = {static_cast<u32>(last - chunk.sequence), end_byte_};
  }
  if (end.records == reading_.at.records) return std::nullopt;
  const Chunk::Extent from = std::exchange(reading_.at, end);
  const RawRecords records{chunk.bytes.data() + from.bytes, end.records - from.records, partition_,
                           chunk.sequence + from.records};
  return Piece{{records, end.bytes - from.bytes}, reading_.chunk};
}

void ListenerQueue::clear() noexcept {
  const std::scoped_lock lock(pop_mutex_);
  chunks_.consume_all([](const Place&) {});
  reading_ = {};
}

}  // namespace hoststream::detail
