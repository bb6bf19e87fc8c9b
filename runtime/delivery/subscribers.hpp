#pragma once

#include <atomic>
#include <vector>

#include "channel/state.hpp"
#include "delivery/consumer.hpp"

namespace hoststream::detail {

/// Calls callbacks on the pollers' threads.
class Subscribers final : public Consumer {
 public:
  explicit Subscribers(State& state);

  /// These two are for before the first record, and after the last callback.
  void add(RawCallback callback, SubscribeOptions options);
  void clear() { list_.clear(); }

  [[nodiscard]] bool empty() const { return list_.empty(); }
  void call_on_end();

  bool ready(u32 /*partition*/) override { return true; }
  void take(const RawRecords& records, Cursor reached) override;
  Cursor released(u32 partition) override { return released_[partition].cursor; }
  void leave() override {}

 private:
  struct Subscriber {
    RawCallback callback;
    SubscribeOptions options;
  };
  struct alignas(line_bytes) Released {
    Cursor cursor;
  };

  void call(const Subscriber& subscriber, const RawRecords& records, Progress& progress);
  void await_turn(Progress& progress);
  void pass_turn();

  State& state_;
  std::vector<Subscriber> list_;
  std::vector<Released> released_;
  // A ticket lock, because a mutex would let one busy partition starve the others.
  std::atomic<u32> next_turn_{0};
  std::atomic<u32> current_turn_{0};
  Doorbell turns_;
};

}  // namespace hoststream::detail
