#pragma once

#include <atomic>

#include "system/interface.hpp"

namespace hoststream::detail {

/// A level-triggered descriptor for event loops. It exists only once somebody has asked for it.
class Readiness : Immovable {
 public:
  ~Readiness();

  [[nodiscard]] bool is_open() const noexcept { return fd_ >= 0; }
  /// One thread at a time calls these two.
  int open();
  void set(bool readable) noexcept;
  /// Makes it readable for good, now or once it is opened. Safe in a signal handler.
  void latch() noexcept;

 private:
  std::atomic<int> fd_{-1};
  std::atomic<bool> latched_{false};
  bool set_ = false;
};

}  // namespace hoststream::detail
