#pragma once

#include <optional>

#include "system/waiting.hpp"

namespace hoststream::detail {

/// While it lives, the calling thread is in a call from another language, whose binding needs to
/// hear of the runtime's waits.
class Caller : public Interface {
 public:
  /// The longest time between two calls of `check`.
  static constexpr Seconds interval = std::chrono::milliseconds(20);

  /// True if this thread's waits may be interrupted, so that none may be out of the runtime's
  /// sight.
  static bool can_interrupt() noexcept;
  /// The thread is about to pause.
  static void announce_wait() noexcept;
  /// Does that too, but first throws if the caller wants the wait to end. Hold no mutex.
  static void allow_interrupt();

 protected:
  explicit Caller(bool interruptible) noexcept;
  ~Caller() override;

  virtual void before_wait() noexcept = 0;
  /// What it throws ends the wait, and leaves the object that was waited for usable.
  virtual void check() = 0;

 private:
  Caller* outer_;
  bool interruptible_;
  std::optional<Stopwatch> since_check_;
};

}  // namespace hoststream::detail
