#pragma once

#include <array>
#include <boost/lockfree/spsc_queue.hpp>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "channel/config.hpp"
#include "channel/consumer.hpp"
#include "channel/partition.hpp"
#include "system/readiness.hpp"

namespace hoststream::detail {

/// Carries records from the pollers to `receive`, and releases back. Receivers take a lock among
/// themselves, so each queue has one reader and one writer. Pollers take it only to serve `fd`.
class Leases final : public Consumer {
 public:
  /// A partition's leases since the oldest one still held.
  static constexpr u32 max_outstanding = 4096;

  struct Offer {
    RawRecords records;
    u32 number;
    u32 runs = 1;  ///< They have the numbers from `number` on.
  };

  Leases(const Lifecycle& lifecycle, const ChannelConfig& config, std::span<Partition> partitions);

  /// Nothing if no records wait, or after a cancel. Runs that lie side by side are joined, as long
  /// as they have no more than `join_up_to` bytes together.
  std::optional<Offer> try_receive(std::size_t join_up_to);
  void give_back(int partition, u32 first, u32 runs) noexcept;

  int fd();
  [[nodiscard]] bool has_fd() const { return readiness_.is_open(); }
  /// Rung when there are records to receive, and by `wake`.
  [[nodiscard]] Doorbell& arrivals() { return arrivals_; }
  /// Wakes the receivers. After the end, the descriptor stays readable. Safe in a signal handler.
  void wake(bool ended) noexcept {
    arrivals_.ring();
    if (ended) readiness_.latch();
  }

  enum class Receivers : std::uint8_t { nobody, only_this_thread, others };
  /// Who has called `try_receive` so far.
  Receivers receivers();

  bool ready(u32 partition) override;
  void take(const RawRecords& records, Cursor reached) override;
  Cursor released(u32 partition) override;
  void leave() override { const std::scoped_lock wait_for_receivers(receive_mutex_); }

 private:
  /// Few, so that the runs grow while a receiver is slow.
  static constexpr u32 max_offers = 16;

  struct Queues {
    struct Entry {
      Cursor reached;
      bool released;
    };
    boost::lockfree::spsc_queue<Offer, boost::lockfree::capacity<max_offers>> offers;
    boost::lockfree::spsc_queue<u32, boost::lockfree::capacity<max_outstanding>> returns;
    // The poller's own.
    std::array<Entry, max_outstanding> entries{};
    u32 oldest = 0;
    u32 next = 0;
    Cursor tail = 0;

    Entry& entry(u32 number) { return entries[number % max_outstanding]; }
  };

  void join(Offer& offer, std::size_t most_bytes);
  void show_readiness();

  const Lifecycle& lifecycle_;
  RecordFormat format_;
  std::span<Partition> partitions_;
  Doorbell arrivals_;
  Readiness readiness_;
  std::vector<Queues> queues_;
  std::mutex return_mutex_;
  std::mutex receive_mutex_;  // Also guards what follows.
  u32 next_partition_ = 0;
  std::optional<u64> first_receiver_;
  bool several_receivers_ = false;
};

}  // namespace hoststream::detail
