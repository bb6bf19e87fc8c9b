#pragma once

#include <atomic>
#include <span>
#include <utility>
#include <vector>

#include "channel/config.hpp"
#include "channel/consumer.hpp"
#include "channel/partition.hpp"

namespace hoststream::detail {

/// Calls callbacks on the pollers' threads.
class Subscribers final : public Consumer {
 public:
  struct Subscriber {
    RawCallback callback;
    SubscribeOptions options;
  };

  Subscribers(Lifecycle& lifecycle, const ChannelConfig& config, std::span<Partition> partitions)
      : lifecycle_(lifecycle),
        waiting_(config.waiting),
        partitions_(partitions),
        released_(partitions.size()) {}

  /// These two are for before the first record, and after the last callback.
  void add(RawCallback callback, SubscribeOptions options);
  [[nodiscard]] std::vector<Subscriber> remove_all() { return std::exchange(list_, {}); }

  [[nodiscard]] bool empty() const { return list_.empty(); }
  void call_on_end();
  [[nodiscard]] bool in_on_end() const { return in_on_end_; }

  bool ready(u32 /*partition*/) override { return true; }
  void take(const RawRecords& records, Cursor reached) override;
  Cursor released(u32 partition) override {
    return released_[partition].cursor.value_or(partitions_[partition].released);
  }
  void leave() override {}

 private:
  struct alignas(line_bytes) Released {
    std::optional<Cursor> cursor;
  };

  void call(const Subscriber& subscriber, const RawRecords& records, Partition& partition);
  void await_turn(Partition& partition);
  void pass_turn();

  Lifecycle& lifecycle_;
  Waiter::Policy waiting_;
  std::span<Partition> partitions_;
  std::atomic<bool> in_on_end_{false};
  std::vector<Subscriber> list_;
  std::vector<Released> released_;
  // A ticket lock, because a mutex would let one busy partition starve the others.
  std::atomic<u32> next_turn_{0};
  std::atomic<u32> current_turn_{0};
  Doorbell turns_;
};

}  // namespace hoststream::detail
