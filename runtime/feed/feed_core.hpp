#pragma once

#include <atomic>
#include <hoststream/detail/host/raw_feed.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "channel/core.hpp"
#include "memory/feed_storage.hpp"

namespace hoststream::detail {

/// A feed's writing. It has no threads and makes no CUDA call: its channel's supervisor notices the
/// end or the fault of the readers, and its channel's watchdog their stalls. The feed and its
/// reservations share ownership.
class FeedCore {
 public:
  FeedCore(std::shared_ptr<Core> channel, const FeedShape& shape);

  [[nodiscard]] Core& channel() const { return *channel_; }
  [[nodiscard]] const FeedRing& ring() const { return storage_->host_ring(); }
  [[nodiscard]] FeedStats stats() const noexcept { return link_->stats(); }

  RawReader reader(std::optional<int> partition);
  WriteResult write(const void* records, std::size_t count, u32 partition, Seconds timeout);
  void close() noexcept;

  /// If it finds room, the caller has the partition's turn, and must pass it on.
  WriteResult reserve(std::size_t most, u32 partition, Seconds timeout);
  [[nodiscard]] Byte* next_slot(u32 partition) const;
  void publish(u32 partition, std::size_t count);
  void pass_turn(u32 partition) noexcept;

 private:
  class Patience;
  class Place;
  class Turn;

  struct alignas(line_bytes) Lane {
    std::atomic<u64> turn{0};  ///< The number of the thread that has it.
    std::mutex queue_mutex;
    std::vector<const Place*> queue;
    // These belong to whoever has the turn.
    u64 written = 0;
    u64 limit = 0;   ///< The last `writable_until`.
    u32 offset = 0;  ///< `written % slots`
  };

  [[nodiscard]] bool stopped() const;
  [[noreturn]] void refuse() const;
  void note_writer(u64 self);
  WriteResult take_turn(u32 partition, Patience& patience);
  WriteResult await_room(u32 partition, std::size_t most, Patience& patience);

  std::shared_ptr<Core> channel_;
  State& state_;
  Pool::Loan<FeedStorage> storage_;
  std::shared_ptr<FeedLink> link_;
  std::vector<Lane> lanes_;
  Doorbell turn_passed_;
  std::atomic<bool> closed_{false};
};

}  // namespace hoststream::detail
