#pragma once

#include <mutex>

#include "channel/poller.hpp"
#include "threads/scanner.hpp"

namespace hoststream::detail {

/// Decides who steps a poller, and when.
///
/// As a rule that is the partition's own thread, which parks when it has long been idle. But a
/// thread that waits in `receive` gets a record sooner if it polls for itself, so the partition's
/// thread stands back for as long as one does.
class alignas(line_bytes) PollerThread {
 public:
  PollerThread(Lifecycle& lifecycle, Partition& partition, Scanner& scanner, Poller poller)
      : lifecycle_(lifecycle),
        partition_(partition),
        seat_(scanner, partition.bell),
        poller_(std::move(poller)) {}

  /// The body of the partition's thread. It returns once the poller is done. Receivers may help
  /// only if it is `shared`.
  void run(Consumer& consumer, bool shared, Waiter::Policy policy);
  /// Follows `run`, and is also called if the poller has never run.
  void stop_source() noexcept {
    const std::scoped_lock lock(mutex_);
    poller_.stop_source();
  }

  /// For a receiver that has found no records. Returns true if its step has done something.
  bool help_poll(Consumer& consumer);
  /// For a receiver that has given a lease back.
  void help_release(Consumer& consumer) noexcept;

 private:
  void sleep(std::uint32_t seen);

  Lifecycle& lifecycle_;
  Partition& partition_;
  Scanner::Seat seat_;
  std::mutex mutex_;  // Guards the poller, if it is shared.
  Poller poller_;
  std::atomic<bool> receiver_waits_{false};
};

}  // namespace hoststream::detail
