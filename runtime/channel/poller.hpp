#pragma once

#include <memory>
#include <optional>

#include "channel/consumer.hpp"
#include "channel/holding.hpp"
#include "channel/source.hpp"
#include "listeners/fanout.hpp"
#include "threads/scanner.hpp"

namespace hoststream::detail {

/// Passes one partition's records from its source to the listeners and the consumer, and gives
/// their room back. Unless the channel has listeners, it never sleeps and allocates nothing. One
/// thread at a time uses it.
class Poller {
 public:
  Poller(Lifecycle& lifecycle, const ChannelConfig& config, Partition& partition, Fanout& listeners,
         Holding& holding, std::unique_ptr<Source> source, u64 first_sequence);

  /// It is done, for good, after a cancel, or once the kernels have ended and nothing is left.
  Step step(Consumer& consumer) noexcept;
  /// The part of a step that gives room back. Returns true if there was any.
  bool release(Consumer& consumer) noexcept;
  [[nodiscard]] bool may_block() const { return source_->may_block(); }
  void stop_source() noexcept { source_->stop(); }

  /// After an idle step: the words of which one must change, unless the partition's bell rings,
  /// before there is more to do. There are none while the source has work under way.
  [[nodiscard]] std::optional<Awaited> awaited() const;

 private:
  enum class Delivered : std::uint8_t { all_for_now, up_to_padding };

  [[nodiscard]] Cursor read() const { return partition_.read.load(std::memory_order_relaxed); }
  bool deliver(Consumer& consumer);
  Delivered deliver_run(Consumer& consumer);
  bool step_over_hole();
  void watch_for_hole(bool has_moved);
  void look_for_peak(const Run& run);

  Lifecycle& lifecycle_;
  Partition& partition_;
  Fanout& listeners_;
  Holding& holding_;
  std::unique_ptr<Source> source_;
  Ring ring_;
  u32 record_bytes_;
  u32 run_records_;
  bool messages_;
  bool done_ = false;
  bool behind_ = false;  // The last run was as long as a run may be.
  u32 most_held_ = 0;
  u64 sequence_;
  std::optional<Stopwatch> at_hole_;
  /// What the producers had wanted when this hole was last reported.
  std::optional<Cursor> hole_reported_for_;
};

}  // namespace hoststream::detail
