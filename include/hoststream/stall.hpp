#pragma once

#include <cstdint>
#include <functional>
#include <hoststream/seconds.hpp>
#include <string>

namespace hoststream {

/// Says what keeps pending work from making progress.
enum class StallCause : std::uint8_t {
  callback,     ///< A callback has not returned.
  lease,        ///< Records cannot move until a lease is released.
  no_consumer,  ///< Records wait, and nobody calls `receive`.
  copy,         ///< A copy has not completed, in batch mode or in a tap.
  producer,     ///< A producer waits behind a push that does not complete.
  reader,       ///< A feed's records wait, and no kernel reads them.
  reservation,  ///< A feed's writer waits behind a reservation that is not committed.
  open_feed,    ///< The kernel waits for a feed, whose only writer waits for the kernel.
  listener,     ///< The callback of a blocking listener has not returned.
  other_work    ///< `close` or `finish` named no stream, and some work on the device goes on.
};

/// Describes pending work that has made no progress for Options::stall_timeout.
struct Stall {
  StallCause cause = StallCause::callback;
  /// The partition that is stalled. For the causes `reader`, `reservation` and `open_feed`, it is a
  /// partition of the feed.
  int partition = 0;
  /// How long the work has stood still.
  Seconds duration{};
  /// Says what is wrong and what to do about it, in a few sentences.
  std::string message;
  /// Cancels the stalled channel when it is called. You may keep it for later: it does nothing once
  /// the channel is gone.
  std::function<void()> cancel;
};

}  // namespace hoststream
