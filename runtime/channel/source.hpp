#pragma once

#include <memory>

#include "channel/partition.hpp"
#include "channel/runs.hpp"
#include "channel/storage.hpp"

namespace hoststream::detail {

/// How a partition's committed records get into its pinned ring. Each mode has its own.
class Source : public Interface {
 public:
  /// Does what it can to bring more records. Returns true if there was anything to do.
  virtual bool advance() { return false; }
  /// The next records that are in the pinned ring, as `read_run` gives them.
  virtual Run next_run(Cursor from, u32 enough) = 0;
  /// Goes on from behind a claim that was never committed. Nothing may be under way.
  virtual void skip_to(Cursor /*cursor*/) {}
  /// True if it has failed, and will bring nothing beyond `read`.
  [[nodiscard]] virtual bool dry_at(Cursor /*read*/) const { return false; }
  /// True if only a new commit can give it something to do.
  [[nodiscard]] virtual bool idle() const { return true; }
  /// True if it makes CUDA calls, so that only the poller's own thread may use it.
  [[nodiscard]] virtual bool may_block() const { return false; }
  /// If its own kernels fill the ring, how many records they are sure to send. Any thread may ask.
  [[nodiscard]] virtual std::optional<u64> promised() const { return std::nullopt; }
  /// Delivery is over. Once this returns, the source no longer uses its copy queue.
  virtual void stop() noexcept {}
};

using MakeSource = std::function<std::unique_ptr<Source>(Core&, const ChannelStorage&, Partition&)>;

std::unique_ptr<Source> make_zero_copy_source(const ChannelConfig& config, const Ring& ring);
std::unique_ptr<Source> make_batch_source(Lifecycle& lifecycle, const ChannelConfig& config,
                                          const ChannelStorage& storage, Partition& partition);

}  // namespace hoststream::detail
