// A consumer with a thread of its own. channel.hpp includes this.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/options.hpp>
#include <memory>
#include <optional>

namespace hoststream {

namespace detail {
class ListenerThread;
}

/// How a listener gets its records. Later releases only append fields.
struct ListenOptions {
  /// What happens when the listener's queue is full. With Overflow::block, the channel waits for
  /// the listener. With Overflow::drop, the channel goes on, and the listener loses its oldest
  /// records.
  Overflow overflow = Overflow::block;
  /// How many bytes the listener's queue holds for each partition, from one record to 1 GiB.
  std::size_t capacity_bytes = std::size_t{4} << 20;
  /// The callback is called once this many records of a partition have gathered, or earlier if
  /// `max_delay` has passed. A drain and the channel's end do not wait for this many.
  std::size_t min_records = 1;
  /// The callback is called once the oldest record has waited this long, even if fewer than
  /// `min_records` have gathered. A drain and the channel's end do not wait this long.
  Seconds max_delay = forever;
};

/// Counts what became of one listener's records. Later releases only append fields.
struct ListenerStats {
  /// Counts the records for which the callback has returned.
  std::uint64_t delivered = 0;
  /// Counts the records that were skipped under Overflow::drop, or left in the queue by a cancel or
  /// a failure.
  std::uint64_t dropped = 0;
  /// Is true if the callback has thrown, which has ended this listener. `Listener::finish` rethrows
  /// the exception.
  bool failed = false;
  /// Is true if the channel was cancelled before its end, so that some records may never have
  /// reached this listener.
  bool cancelled = false;

  friend bool operator==(const ListenerStats&, const ListenerStats&) = default;
};

/// Calls a callback with a channel's records, on a thread of its own, for as long as it lives.
/// Channel::listen makes one. It may outlive its channel, and any thread may call its members.
///
/// The destructor detaches the listener from its channel, and waits for a running callback. With
/// Overflow::block, the callback first gets all that has been published. If the callback has thrown
/// and nobody has called the listener's `finish`, the destructor says so on stderr.
class Listener {
 public:
  /// Makes an empty listener, like one that has been moved from. Assign it to another listener to
  /// detach that one.
  Listener() = default;
  explicit Listener(std::shared_ptr<detail::ListenerThread> thread) noexcept;
  Listener(Listener&& other) noexcept = default;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  /// Returns this listener's counts so far.
  [[nodiscard]] ListenerStats stats() const noexcept;

  /// Waits until the channel has ended or is cancelled, and this listener's queue is empty. It does
  /// not close the channel. Returns the final counts, or rethrows what the callback has thrown, or
  /// else the channel's failure.
  ListenerStats finish();
  /// Waits for the listener's end, as `finish` does, but returns std::nullopt if that takes longer
  /// than `timeout`.
  [[nodiscard]] std::optional<ListenerStats> finish_for(Seconds timeout);

 private:
  void release() noexcept;

  std::shared_ptr<detail::ListenerThread> thread_;
};

}  // namespace hoststream
