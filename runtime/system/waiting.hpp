// How host threads wait.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <hoststream/seconds.hpp>
#include <utility>

#include "system/interface.hpp"

namespace hoststream::detail {

class Stopwatch {
 public:
  [[nodiscard]] Seconds elapsed() const noexcept { return Clock::now() - start_; }
  void restart() noexcept { start_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// A limit on a wait, which progress renews. Time for which the process is suspended does not
/// count.
class TimeLimit {
 public:
  explicit TimeLimit(Seconds limit) noexcept : limit_(limit) {}

  /// Call it after each short pause, with a number that changes whenever there is progress.
  bool lasts(std::uint64_t progress = 0) noexcept {
    constexpr Seconds longest_pause = std::chrono::milliseconds(50);
    waited_ += std::min(lap_.elapsed(), longest_pause);
    lap_.restart();
    if (std::exchange(progress_, progress) != progress) renew();
    return waited_ < limit_;
  }
  void renew() noexcept { waited_ = Seconds(0); }

 private:
  Seconds limit_;
  Seconds waited_{0};
  std::uint64_t progress_ = 0;
  Stopwatch lap_;
};

/// Counts the threads that are in some wait.
class Counted : Immovable {
 public:
  explicit Counted(std::atomic<int>& count) noexcept : count_(count) { ++count_; }
  ~Counted() { --count_; }

 private:
  std::atomic<int>& count_;
};

/// Wakes sleeping threads. Unlike a condition variable, it may be rung from a signal handler.
class Doorbell {
 public:
  void ring() noexcept;
  /// Read this before checking a condition, and pass it to `sleep`, so that no ring is missed.
  [[nodiscard]] std::uint32_t rings() const noexcept { return rings_.load(); }
  void sleep(std::uint32_t seen, Seconds at_most) noexcept;

 private:
  std::atomic<std::uint32_t> rings_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

template <class Condition>
void sleep_until(Doorbell& bell, Condition condition) {
  for (std::uint32_t seen = bell.rings(); !condition(); seen = bell.rings())
    bell.sleep(seen, forever);
}

/// A GPU rings no bell, so whoever waits for one looks again after a nap this long. It sets both
/// the cost of an idle channel and the latency of its first record.
inline constexpr Seconds short_nap = std::chrono::microseconds(200);

/// What came of one step of a job that never sleeps.
enum class Step : std::uint8_t { idle, worked, done };

/// The pause in a polling loop. Make it before the first check of the condition.
class Waiter : Immovable {
 public:
  enum Policy : std::uint8_t { spin_then_nap, spin, yield };

  /// For a condition that rings no bell.
  Waiter() noexcept = default;
  explicit Waiter(Doorbell& bell, Policy policy = spin_then_nap) noexcept
      : bell_(bell), policy_(policy) {}

  /// Call after progress, so that the next pauses are short again.
  void reset() noexcept { pauses_ = 0; }
  void pause(Seconds nap = short_nap) noexcept {
    pause_with([&](std::uint32_t seen) { bell_.sleep(seen, nap); });
  }
  /// The pause in a call of the user's, which a Caller may interrupt.
  void pause_for_caller(Seconds nap = short_nap);
  /// Once the spinning is over, it calls `sleep` with the bell's rings before the last check.
  template <class Sleep>
  void pause_with(Sleep sleep) noexcept {
    if (!spin_once()) sleep(seen_);
    if (policy_ == spin_then_nap) seen_ = bell_.rings();
  }

 private:
  /// Returns false if it is time to sleep instead.
  bool spin_once() noexcept;

  Doorbell silent_;
  Doorbell& bell_ = silent_;
  Policy policy_ = spin_then_nap;
  std::uint32_t seen_ = bell_.rings();
  std::uint64_t pauses_ = 0;
  Stopwatch idle_;
};

}  // namespace hoststream::detail
