#pragma once

#include <vector>

#include "listeners/listening.hpp"

namespace hoststream::detail {

/// A channel's listeners, and the pollers' part in passing records to them.
class Fanout : Immovable {
 public:
  Fanout(const Lifecycle& lifecycle, RecordFormat format, u32 partitions)
      : lifecycle_(lifecycle), format_(format), outlets_(partitions) {}

  void add(std::shared_ptr<Listening> listener);
  void remove(const Listening& listener) noexcept;
  [[nodiscard]] bool any() const { return any_; }

  /// Copies records to the listeners. It waits while a blocking one has no room, unless the channel
  /// is cancelled. A partition's calls come from one thread at a time.
  void offer(const RawRecords& records) {
    if (outlets_[records.partition].version != version_ || any()) distribute(records);
  }
  /// The pollers have stopped.
  void end() noexcept;

  /// Flushes the blocking listeners. The result tells whether they have handled all that was
  /// offered before.
  std::function<bool()> flush();
  /// Makes the listeners look whether the channel is cancelled.
  void wake() const;
  /// True while a blocking listener has not ended.
  [[nodiscard]] bool has_blocking() const;
  /// When the oldest of the blocking listeners' running calls for this partition began, or 0.
  [[nodiscard]] u64 oldest_call(u32 partition) const;
  /// True while this partition's poller waits for room in a queue.
  [[nodiscard]] bool holds_up(u32 partition) const { return outlets_[partition].waiting; }

 private:
  using Listeners = std::vector<std::shared_ptr<Listening>>;

  /// What one partition's poller knows. It has its own list, so that it seldom takes the lock.
  struct alignas(line_bytes) Outlet {
    u64 version = 0;
    Listeners listeners;
    std::shared_ptr<ChunkPool> pool;
    std::shared_ptr<Chunk> chunk;  ///< The one that is being filled.
    std::atomic<bool> waiting{false};
  };

  void distribute(RawRecords records);
  void refresh(Outlet& outlet);
  /// Returns how many bytes all blocking listeners can take, or 0 if it has had to wait for one.
  static std::size_t find_room(Outlet& outlet, u32 partition, std::size_t first_bytes);
  /// Returns false if there is no memory for one, and all listeners have dropped the records.
  static bool start_chunk(Outlet& outlet, const RawRecords& records);
  static void append(Outlet& outlet, const Span& span);

  const Lifecycle& lifecycle_;
  const RecordFormat format_;
  std::vector<Outlet> outlets_;
  std::atomic<u64> version_{0};  // Rises with each change of the list.
  std::atomic<bool> any_{false};

  alignas(line_bytes) mutable std::mutex mutex_;  // Guards what follows.
  Listeners listeners_;
  bool ended_ = false;
};

}  // namespace hoststream::detail
