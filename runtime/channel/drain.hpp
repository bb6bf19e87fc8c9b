#pragma once

#include <array>
#include <optional>

#include "channel/port.hpp"
#include "lifecycle/waits.hpp"

namespace hoststream::detail {

/// Waits for the work that is now queued on some streams, and then for its records to be handled.
class Drain final : public Await {
 public:
  Drain(ChannelPort& channel, Seconds timeout, const Streams& streams);
  ~Drain() override;

 private:
  /// How far a partition's poller had come when it had read the work's last commit.
  struct Goal {
    u32 read;
    u64 taken;
  };

  Step step() override;
  bool handled(const Partition& partition, std::optional<u32> last);

  ChannelPort& channel_;
  Supervisor::Markers work_;
  bool work_done_ = false;
  std::array<std::optional<u32>, max_partitions> last_commits_;
  u32 next_ = 0;  // The partitions before it are handled.
  std::optional<Goal> goal_;
  std::function<bool()> listeners_flushed_;
};

}  // namespace hoststream::detail
