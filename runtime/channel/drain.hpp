#pragma once

#include <array>
#include <optional>

#include "channel/port.hpp"
#include "lifecycle/waits.hpp"

namespace hoststream::detail {

/// The records that had been published when this was made. While it lives, none of them lingers.
class Committed : Immovable {
 public:
  explicit Committed(ChannelPort& channel);
  ~Committed();

  /// True once the consumer has had them all, and the listeners have been offered them.
  bool handled();

 private:
  /// How far a partition's poller had come when it had read the last commit.
  struct Goal {
    u32 read;
    u64 taken;
  };

  bool handled(const Partition& partition, std::optional<u32> last);

  ChannelPort& channel_;
  std::array<std::optional<u32>, max_partitions> last_commits_;
  u32 next_ = 0;  // The partitions before it are handled.
  std::optional<Goal> goal_;
};

/// Waits until what is published now has been handled, unless delivery stands still.
void await_published(ChannelPort& channel);

/// Waits for the work that is now queued on some streams, and then for its records to be handled.
class Drain final : public Await {
 public:
  Drain(ChannelPort& channel, Seconds timeout, const Streams& streams);
  ~Drain() override;

 private:
  Step step() override;

  ChannelPort& channel_;
  Supervisor::Markers work_;
  std::optional<Committed> published_;
  std::function<bool()> listeners_flushed_;
};

}  // namespace hoststream::detail
