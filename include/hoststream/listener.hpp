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

/// How a listener gets its records. Fields are only ever appended.
struct ListenOptions {
  /// When the listener's queue is full, the channel waits for it. With Overflow::drop the channel
  /// goes on, and the listener loses its oldest records.
  Overflow overflow = Overflow::block;
  /// What the queue holds of each partition: one record to 1 GiB.
  std::size_t capacity_bytes = std::size_t{4} << 20;
  /// A partition's records are gathered until there are this many ...
  std::size_t min_records = 1;
  /// ... or until the oldest has waited this long. A drain and the end do not wait for either.
  Seconds max_delay = forever;
};

/// Fields are only ever appended.
struct ListenerStats {
  /// Records that the callback has returned from.
  std::uint64_t delivered = 0;
  /// Records that were skipped under Overflow::drop, or left in the queue by a cancel or a failure.
  std::uint64_t dropped = 0;
  /// The callback has thrown, which has ended this listener. `finish` rethrows that.
  bool failed = false;
  /// The channel was cancelled before its end, so records may never have reached this listener.
  bool cancelled = false;

  friend bool operator==(const ListenerStats&, const ListenerStats&) = default;
};

/// Calls a callback with a channel's records, on a thread of its own, for as long as it lives.
/// Channel::listen makes one. It may outlive its channel, and any thread may call its members.
///
/// The destructor detaches it, and waits for a running call. A blocking listener first gets what is
/// in its queue, but not what is still in the ring, so `drain` or `finish` before. If the callback
/// has thrown and nobody has called `finish`, a line on stderr says so.
class Listener {
 public:
  /// A listener to nothing, as one that has been moved from is. Assigning it detaches another.
  Listener() = default;
  explicit Listener(std::shared_ptr<detail::ListenerThread> thread) noexcept;
  Listener(Listener&& other) noexcept = default;
  Listener& operator=(Listener&& other) noexcept;
  ~Listener();

  /// The counts so far.
  [[nodiscard]] ListenerStats stats() const noexcept;

  /// Waits until the channel has ended or is cancelled, and the queue is empty. It does not close
  /// the channel. It rethrows what the callback has thrown, or else the channel's failure.
  ListenerStats finish();
  /// Does what `finish` does, but gives nothing if that takes longer than `timeout`.
  [[nodiscard]] std::optional<ListenerStats> finish_for(Seconds timeout);

 private:
  void release() noexcept;

  std::shared_ptr<detail::ListenerThread> thread_;
};

}  // namespace hoststream
