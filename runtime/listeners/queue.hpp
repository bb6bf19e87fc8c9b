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
  /// True if records can go into `chunk`, or with none into a new one, without discarding any.
  [[nodiscard]] bool can_follow(const Chunk* chunk) const {
    return (chunk != nullptr && newest_ == chunk->sequence) || chunks_.write_available() != 0;
  }
  /// Takes records that are about to be appended to `chunk`. If that chunk is new here and the
  /// queue has no place for it, this discards the oldest, and returns how many records were in
  /// that.
  u64 expect(const std::shared_ptr<Chunk>& chunk, const Span& span);
  /// Only between two chunks. Returns how many records it has discarded.
  u64 discard_oldest();
  void count_missed(u64 records) { offered_ += records; }

  // For the listener.

  /// The unread records of the oldest chunk that has any.
  std::optional<Piece> next();
  /// Gives back the room of records that `next` has brought.
  void release(std::size_t bytes) { released_bytes_ += bytes; }
  void clear() noexcept;

  // For any thread.

  [[nodiscard]] std::size_t slots() const { return slots_; }
  [[nodiscard]] u64 offered() const { return offered_; }
  [[nodiscard]] std::size_t held_bytes() const;

 private:
  /// A place in a chunk. A listener that attaches starts in the middle of one.
  struct Place {
    SharedChunk chunk;
    Chunk::Extent at;
  };

  u64 add(const Place& start);
  u64 release(const Place& oldest);
  std::optional<Piece> rest_of_chunk();

  const int partition_;
  const std::size_t capacity_bytes_;
  const std::size_t slots_;
  boost::lockfree::spsc_queue<Place> chunks_;
  std::mutex pop_mutex_;  // The poller takes it only to discard a chunk.

  alignas(line_bytes) std::atomic<u64> offered_{0};
  std::atomic<u64> offered_bytes_{0};
  // Where this queue's records end. Once its listener has detached, others' records follow there.
  std::atomic<u64> end_sequence_{0};
  std::atomic<u32> end_byte_{0};
  std::optional<u64> newest_;  // The sequence number of the chunk that was added last.

  alignas(line_bytes) std::atomic<u64> released_bytes_{0};
  Place reading_;
};

}  // namespace hoststream::detail
