#pragma once

#include <atomic>
#include <hoststream/detail/host/raw_feed.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "feed/port.hpp"

namespace hoststream::detail {

/// A feed's writing. It has no threads and makes no CUDA call: the supervisor notices the end or
/// the fault of the readers, and the watchdog their stalls. The feed and its reservations share
/// ownership.
class FeedWriting {
 public:
  /// The feed joins the lifecycle of `channel`. Without one, it starts its own.
  FeedWriting(std::size_t record_bytes, const FeedOptions& options, std::shared_ptr<Core> channel);
  void shut_down() noexcept;

  [[nodiscard]] const std::shared_ptr<Core>& core() const { return core_; }
  [[nodiscard]] bool stands_alone() const { return &core_->lifecycle().owner() == port_.get(); }
  [[nodiscard]] const FeedRing& ring() const { return port_->storage().host_ring(); }
  [[nodiscard]] FeedStats stats() const noexcept { return port_->stats(); }

  RawReader reader(std::optional<int> partition);
  WriteResult write(const void* records, std::size_t count, u32 partition, Seconds timeout);
  void close() noexcept { port_->close(); }
  void expect_reading() { port_->expect_reading(); }

  /// If it finds room, the caller has the partition's turn, and must pass it on.
  WriteResult reserve(std::size_t most, u32 partition, Seconds timeout);
  [[nodiscard]] Byte* next_slot(u32 partition) const;
  void publish(u32 partition, std::size_t count);
  void pass_turn(u32 partition) noexcept;

 private:
  class Patience;
  class Place;
  class Turn;

  struct alignas(line_bytes) WriteState {
    std::atomic<u64> turn{0};  ///< The number of the thread that has it.
    std::mutex queue_mutex;
    std::vector<const Place*> queue;
    // These belong to whoever has the turn.
    u64 written = 0;
    u64 limit = 0;   ///< The last `writable_until`.
    u32 offset = 0;  ///< `written % slots`
  };

  [[nodiscard]] bool stopped() const;
  bool try_publish(u32 partition, std::size_t count);
  [[noreturn]] void refuse() const;
  WriteResult take_turn(u32 partition, Patience& patience);
  WriteResult await_room(u32 partition, std::size_t most, Patience& patience);

  std::shared_ptr<Core> core_;
  std::shared_ptr<FeedPort> port_;
  std::vector<WriteState> states_;
  Doorbell turn_passed_;
};

}  // namespace hoststream::detail
