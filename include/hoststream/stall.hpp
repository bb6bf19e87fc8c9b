#pragma once

#include <cstdint>
#include <functional>
#include <hoststream/seconds.hpp>
#include <string>

namespace hoststream {

enum class StallCause : std::uint8_t {
  callback,     ///< A callback has not returned.
  lease,        ///< Records cannot move until a lease is released.
  no_consumer,  ///< Records wait, and nobody calls `receive`.
  copy,         ///< A batch-mode copy has not completed.
  producer      ///< A producer waits behind a push that does not complete.
};

/// Pending work that has made no progress for Options::stall_timeout.
struct Stall {
  StallCause cause = StallCause::callback;
  int partition = 0;
  Seconds duration{};
  /// What is wrong and what to do about it, in a few sentences.
  std::string message;
  /// Cancels the stalled channel. Valid until `on_stall` returns.
  std::function<void()> cancel;
};

}  // namespace hoststream
