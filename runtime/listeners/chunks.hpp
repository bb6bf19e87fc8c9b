// Records are copied out of the ring once, into chunks that all listeners share. So a listener
// costs the poller next to nothing beyond the first, and a slow one holds no room in the ring.
#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <mutex>
#include <vector>

#include "system/spans.hpp"

namespace hoststream::detail {

/// Consecutive records of one partition. The poller appends to it while listeners read it.
struct Chunk {
  /// Two of the longest messages do not quite fit, so a chunk of messages is at least half full.
  static constexpr std::size_t capacity = 128 << 10;

  struct Extent {
    u32 records = 0;
    u32 bytes = 0;
  };

  u64 sequence = 0;  ///< Of the first record.
  /// Storing this releases the bytes below it.
  alignas(sizeof(Extent)) std::atomic<Extent> filled;
  alignas(max_record_bytes) std::array<Byte, capacity> bytes;
};

using SharedChunk = std::shared_ptr<const Chunk>;

/// Keeps chunks for reuse, because a fresh one costs a page fault for each 4 KiB.
class ChunkPool : public std::enable_shared_from_this<ChunkPool> {
 public:
  /// An empty chunk, which comes back when its last owner lets go. One thread at a time calls it.
  std::shared_ptr<Chunk> take(u64 sequence) {
    std::unique_ptr<Chunk> chunk;
    {
      const std::scoped_lock lock(mutex_);
      if (spare_.empty()) {
        spare_.reserve(made_ + 1);
      } else {
        chunk = std::move(spare_.back());
        spare_.pop_back();
      }
    }
    if (!chunk) {
      chunk = std::make_unique<Chunk>();
      ++made_;
    }
    chunk->sequence = sequence;
    chunk->filled = Chunk::Extent{};
    return {chunk.release(), [weak = weak_from_this()](Chunk* used) {
              std::unique_ptr<Chunk> owned(used);
              if (const auto pool = weak.lock()) pool->give_back(std::move(owned));
            }};
  }

 private:
  void give_back(std::unique_ptr<Chunk> chunk) noexcept {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(chunk));
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Chunk>> spare_;
  std::size_t made_ = 0;
};

}  // namespace hoststream::detail
