#pragma once

#include <atomic>
#include <hoststream/detail/host/raw_channel.hpp>
#include <optional>

#include "channel/gauges.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

enum class Activity : std::uint8_t { polling, awaiting_turn, in_callback, stopped };

/// One ring of a channel, and how far its delivery has come. Any thread may read it. Only the
/// poller writes it, unless a comment says otherwise.
struct alignas(line_bytes) Partition {
  u32 index = 0;
  Ring ring{};
  std::atomic<Cursor> read{0};      ///< The end of the last run passed to the consumer.
  std::atomic<Cursor> released{0};  ///< The tail; stored after the shared word.
  std::atomic<u64> taken{0};        ///< Records in those runs. Stored before `read`.
  std::atomic<u64> delivered{0};    ///< Those of them that are handled; receivers add to it.
  std::atomic<u64> beats{0};        ///< Rises whenever a callback returns or a copy completes.
  std::atomic<u64> late{0};  ///< Records that were refused after the end. An audit stores it.
  std::atomic<Activity> activity{Activity::polling};
  std::atomic<bool> copying{false};
  std::atomic<bool> held_up{false};  ///< A run waits, and the consumer is not ready for it.
  Interrupt interrupt;               ///< Raised by a cancel, and by the watchdog.
  std::atomic<int> drains{0};        ///< The calls of `drain` that wait for it.
  Doorbell bell;                     ///< Anybody may ring it to wake the poller's thread.
  /// Where the poller first stepped over a claim. Others read it only once the poller has stopped.
  std::optional<Cursor> first_hole;
  mutable Gauges gauges;  ///< Whoever looks at the ring adds to them.

  /// Gives the share of the ring that is in use, and keeps it if it is the highest so far.
  double measure_fill() const {
    const Cursor tail = released;
    const double fill = fill_of(ring, tail, read);
    // If the tail has moved meanwhile, the figure is too high.
    if (released == tail) gauges.note_fill(fill);
    return fill;
  }
  [[nodiscard]] bool stopped() const { return activity == Activity::stopped; }
  [[nodiscard]] bool has_undelivered() const { return delivered < taken; }
};

/// Adds to a counter that has one writer at a time, without a locked instruction.
inline void add_to(std::atomic<u64>& counter, u64 amount) {
  counter.store(counter.load(std::memory_order_relaxed) + amount, std::memory_order_release);
}

}  // namespace hoststream::detail
