// What a channel's threads and its users' threads share on the host.
#pragma once

#include <atomic>
#include <exception>
#include <hoststream/detail/host/raw_channel.hpp>
#include <mutex>
#include <vector>

#include "channel/feed_link.hpp"
#include "memory/pool.hpp"
#include "memory/storage.hpp"
#include "system/process.hpp"
#include "system/readiness.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

enum class Activity : std::uint8_t { polling, awaiting_turn, in_callback, stopped };

/// How far one partition has come. Its poller writes it, except that receivers count `delivered`.
struct alignas(line_bytes) Progress {
  std::atomic<Cursor> read{0};      ///< The end of the last run passed to the consumer.
  std::atomic<Cursor> released{0};  ///< The tail; stored after the shared word.
  std::atomic<u64> taken{0};        ///< Records in those runs. Stored before `read`.
  std::atomic<u64> delivered{0};    ///< Those of them that are handled.
  std::atomic<u64> beats{0};        ///< Rises whenever a callback returns or a copy completes.
  std::atomic<Activity> activity{Activity::polling};
  std::atomic<bool> copying{false};
  std::atomic<bool> held_up{false};  ///< A run waits, and the consumer is not ready for it.
  Interrupt interrupt;

  [[nodiscard]] bool stopped() const { return activity == Activity::stopped; }
  [[nodiscard]] bool has_undelivered() const { return delivered < taken; }
};

/// Adds to a counter that has one writer at a time, without a locked instruction.
inline void add_to(std::atomic<u64>& counter, u64 amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_release);
}

class State {
 public:
  State(Cargo cargo, const Options& given, Origin start);
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State();

  [[nodiscard]] Ring ring(u32 partition) const { return storage->host_ring().partition(partition); }
  [[nodiscard]] u32 partitions() const { return storage->shape().partitions; }

  /// How a consumer waits. Producers on the CPU backend may need its core.
  [[nodiscard]] Waiter waiter_on(Doorbell& bell) const {
    if (options.wait == Wait::adaptive) return Waiter(bell);
    return Waiter(bell, device.is_gpu() ? Waiter::spin : Waiter::yield);
  }

  /// These three are safe in a signal handler.
  void request_stop() noexcept;
  void cancel() noexcept;
  void announce() noexcept;

  /// No more commits will come, so pollers may step over holes and then stop.
  void end_production() noexcept;
  /// Keeps the first failure, for `rethrow`.
  void fail(std::exception_ptr failure) noexcept;
  /// The device has failed: its kernels are gone, and what they had not committed is unknown.
  void fault(std::exception_ptr failure) noexcept;
  void rethrow() const;

  /// Runs a rare piece of user code, unless the channel is being destroyed. If it throws, the
  /// channel fails and is cancelled.
  void call_user(const std::function<void()>& code) noexcept;

  /// It also forgets the feeds that have been closed and read.
  void link(std::shared_ptr<FeedLink> feed);
  [[nodiscard]] std::vector<std::shared_ptr<FeedLink>> feeds() const;

  [[nodiscard]] bool pollers_stopped() const;
  [[nodiscard]] Stats stats() const noexcept;
  /// Passes the pollers' final cursors to the storage, for its audit.
  void settle_storage();

  const Options options;
  const Origin origin;
  Pool& pool;
  Device& device;
  const Pool::Loan<Storage> storage;
  std::vector<Progress> progress;

  std::atomic<bool> stop_requested{false};  ///< Or a cancel; the channel's end does not set it.
  std::atomic<bool> cancelled{false};
  std::atomic<bool> cut_short{false};  ///< Cancelled before the end.
  std::atomic<bool> failed{false};
  std::atomic<bool> producers_done{false};
  std::atomic<bool> ended{false};      ///< The pollers have stopped, and every `on_end` has run.
  std::atomic<bool> abandoned{false};  ///< The channel is being destroyed.
  std::atomic<bool> exact{true};
  std::atomic<int> draining{0};    ///< While positive, batch mode does not linger.
  std::atomic<int> user_calls{0};  ///< Running under `call_user`.
  std::atomic<bool> in_on_end{false};
  /// The last thread to wait for the kernel without a timeout, while it does.
  std::atomic<u64> waiting_thread{0};

  Doorbell changes;   ///< Rung when a flag above changes, or a poller stops.
  Doorbell arrivals;  ///< The same, and when there are records to receive.
  Readiness readiness;

 private:
  State(Pool& from, Cargo cargo, const Options& given, Origin start);

  void tell_producers(u64 requests) const noexcept;

  mutable std::mutex feeds_mutex_;
  std::vector<std::shared_ptr<FeedLink>> feeds_;
  mutable std::mutex failure_mutex_;
  std::exception_ptr failure_;
};

/// Lets the watchdog notice a feed's only writer that waits for a kernel that waits for it.
class WaitingForKernel {
 public:
  WaitingForKernel(State& state, Seconds timeout) : state_(timeout >= forever ? &state : nullptr) {
    if (state_ != nullptr) state_->waiting_thread = this_thread_number();
  }
  WaitingForKernel(const WaitingForKernel&) = delete;
  WaitingForKernel& operator=(const WaitingForKernel&) = delete;
  ~WaitingForKernel() {
    u64 self = this_thread_number();
    if (state_ != nullptr) state_->waiting_thread.compare_exchange_strong(self, 0);
  }

 private:
  State* state_;
};

}  // namespace hoststream::detail
