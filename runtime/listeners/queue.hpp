#pragma once

#include <boost/lockfree/spsc_queue.hpp>
#include <optional>

#include "listeners/chunks.hpp"

namespace hoststream::detail {

/// Some records, and the chunk that keeps them alive.
struct Piece : Span {
  SharedChunk chunk;
};

/// What waits for one listener of one partition's records. The partition's poller writes it, and
/// the listener's thread reads it.
class ListenerQueue {
 public:
  ListenerQueue(int partition, RecordFormat format, std::size_t capacity_bytes);

  // For the poller.

  /// The bytes that may be added now. An empty queue takes a record of any size, here `first`.
  [[nodiscard]] std::size_t room(std::size_t first) const;
  [[nodiscard]] bool takes_a_chunk() const { return chunks_.write_available() != 0; }
  /// If the queue takes no more chunks, this discards the oldest, and returns how many records that
  /// had.
  u64 add(SharedChunk chunk);
  /// Counts records that are about to be appended to the newest chunk.
  void expect(const Span& span);

  // For the listener.

  /// The unread records of the oldest chunk that has any.
  std::optional<Piece> next();
  /// Gives back the room of records that `next` has brought.
  void release(std::size_t bytes) { released_bytes_ += bytes; }

  // For any thread.

  [[nodiscard]] std::size_t slots() const { return slots_; }
  [[nodiscard]] u64 offered() const { return offered_; }
  [[nodiscard]] std::size_t held_bytes() const;

 private:
  std::optional<Piece> rest_of_chunk();

  const int partition_;
  const std::size_t capacity_bytes_;
  const std::size_t slots_;
  boost::lockfree::spsc_queue<SharedChunk> chunks_;
  std::mutex pop_mutex_;  // The poller takes it only to discard a chunk.

  alignas(line_bytes) std::atomic<u64> offered_{0};
  std::atomic<u64> offered_bytes_{0};

  alignas(line_bytes) std::atomic<u64> released_bytes_{0};
  SharedChunk reading_;
  Chunk::Extent read_;
};

}  // namespace hoststream::detail
