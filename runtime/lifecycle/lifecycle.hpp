#pragma once

#include <atomic>
#include <exception>
#include <functional>
#include <hoststream/error.hpp>
#include <memory>
#include <mutex>
#include <vector>

#include "lifecycle/port.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

/// The stages of docs/architecture.md. They only ever move forward.
enum class Phase : std::uint8_t { set_up, open, closed, producers_done, ended };

/// What the user has asked for. Each includes those before it, and none is ever taken back.
enum class Request : std::uint8_t { none, stop, cancel, abandon };

/// How far a Resident has come, if there is one. It only ever moves forward.
///
/// Until the last slice, kernels are told neither of a stop nor of a feed's end, but only to pause.
/// So every thread learns of the real end in the same launch, and none does its final work twice.
enum class Slicing : std::uint8_t { none, running, last_slice, over };

/// The phase and the outcome that a channel shares with its feeds, or that a feed has alone. It has
/// no thread and makes no CUDA call. Any thread may call any member, once the owner is added.
class Lifecycle : Immovable {
 public:
  /// The first port must also be an Owner.
  void add(std::shared_ptr<Port> port);
  void drop_spent_ports() noexcept;
  /// Calls `visit` with each port, the owner first. It must not add or drop any.
  void for_each_port(const std::function<void(const std::shared_ptr<Port>&)>& visit) const;
  void for_each_input(const std::function<void(Input&)>& visit) const;
  [[nodiscard]] Owner& owner() const { return *owner_; }
  [[nodiscard]] const Signals& signals() const { return signals_; }
  [[nodiscard]] bool has_had_input() const { return has_had_input_; }
  /// False as long as no kernel can have a writer or a reader.
  [[nodiscard]] bool may_be_in_use() const { return reached(Phase::open) || has_had_input_; }

  /// Each of these four enters the phase that it names, unless that is past.
  void open() noexcept { enter(Phase::open); }
  void close() noexcept { enter(Phase::closed); }
  void end_production();
  void end() noexcept { enter(Phase::ended); }
  [[nodiscard]] bool reached(Phase phase) const noexcept { return phase_ >= phase; }

  /// Safe in a signal handler.
  void request(Request request) noexcept;
  [[nodiscard]] bool requested(Request request) const noexcept { return request_ >= request; }
  [[nodiscard]] bool cancelled() const noexcept { return requested(Request::cancel); }

  [[nodiscard]] Slicing slicing() const noexcept { return slicing_; }
  [[nodiscard]] bool has_launches_to_come() const noexcept {
    const Slicing now = slicing_;
    return now == Slicing::running || now == Slicing::last_slice;
  }
  /// Each of these three moves the slicing on by at least one stage.
  void begin_slices(Seconds length) noexcept;
  void begin_last_slice() noexcept;
  void end_slices() noexcept;

  enum Counts : std::uint8_t { exact, inexact };
  /// Keeps the first failure. Returns false, and changes nothing, if the outcome is frozen.
  bool fail(std::exception_ptr failure, Counts counts = exact) noexcept;
  /// Fails, and cancels.
  bool abort(std::exception_ptr failure, Counts counts = exact) noexcept;
  /// The device has failed: its kernels are gone, and what they had not committed is unknown.
  void fault(std::exception_ptr failure) noexcept;
  /// Makes calls to the device. If one throws Error, that is a fault, and this returns false.
  template <class Calls>
  bool guard(Calls calls) {
    try {
      calls();
      return true;
    } catch (const Error&) {
      fault(std::current_exception());
      return false;
    }
  }
  /// True once no kernel is expected to run. After a fault, that may be so during the set-up.
  [[nodiscard]] bool kernels_gone() const { return faulted_ || reached(Phase::producers_done); }
  void rethrow() const;
  /// The failure, unless `rethrow` has thrown it or this has given it before.
  std::exception_ptr take_unheard_failure();
  [[nodiscard]] bool is_exact() const noexcept { return counts_ == exact; }

  /// How long the end may wait for a last check of the counts, which CUDA can hold up for ever.
  static constexpr Seconds audit_patience = std::chrono::milliseconds(250);
  /// After the end: fixes the failure and the final counts for good.
  void freeze() noexcept;
  /// The final counts, once they are frozen. It freezes them itself if that is overdue.
  std::optional<Stats> outcome() noexcept;
  [[nodiscard]] Stats stats() const noexcept { return stats_with(owner_->counts()); }
  /// Adds the flags to some counts.
  [[nodiscard]] Stats stats_with(const Stats& counts) const noexcept;

  /// Runs `on_end` or `on_stall`, unless the owner is being destroyed. If it throws, that aborts.
  void call_user(const std::function<void()>& code) noexcept;
  [[nodiscard]] int running_user_code() const { return user_calls_ + owner_->running_callbacks(); }

  /// Rung when the phase changes, a cancel comes, or the outcome is frozen.
  [[nodiscard]] Doorbell& changes() noexcept { return changes_; }
  /// Rings that bell, and wakes the owner. Safe in a signal handler.
  void announce() noexcept;

  /// The last thread to wait for the kernels without a timeout, while it does; else 0.
  [[nodiscard]] u64 waiting_thread() const noexcept { return waiting_thread_; }

 private:
  friend class WaitingForKernel;

  void enter(Phase phase) noexcept;
  void tell_kernels(u64 requests) const noexcept;
  [[nodiscard]] Stats with_flags(Stats counts) const noexcept;

  std::atomic<Phase> phase_{Phase::set_up};
  std::atomic<Request> request_{Request::none};
  std::atomic<Slicing> slicing_{Slicing::none};
  std::atomic<bool> faulted_{false};
  std::atomic<bool> has_had_input_{false};
  Owner* owner_ = nullptr;
  Signals signals_{};
  Doorbell changes_;

  // Pollers read the members above all the time, so those that change often are a line away.
  alignas(line_bytes) std::atomic<int> user_calls_{0};
  std::atomic<u64> waiting_thread_{0};
  mutable std::mutex ports_mutex_;  // Taken before the other.
  std::vector<std::shared_ptr<Port>> ports_;

  mutable std::mutex mutex_;  // Guards changes of phase, and what follows.
  std::exception_ptr failure_;
  mutable bool failure_heard_ = false;
  std::atomic<Counts> counts_{exact};
  bool cancelled_at_end_ = false;
  Stopwatch since_end_;
  std::optional<Stats> outcome_;
};

/// Marks a wait of the calling thread, so that a feed can notice when its only writer waits for a
/// kernel that waits for it.
class WaitingForKernel : Immovable {
 public:
  WaitingForKernel(Lifecycle& lifecycle, Seconds timeout);
  ~WaitingForKernel();

 private:
  std::atomic<u64>* waiting_;
};

}  // namespace hoststream::detail
