// Batch mode. It reads commit words ahead of the poller, and copies their records from the device's
// ring to the same offsets of the pinned one.
#include <algorithm>
#include <array>

#include "channel/pacer.hpp"
#include "channel/source.hpp"
#include "system/trace.hpp"

namespace hoststream::detail {
namespace {

class BatchSource final : public Source {
 public:
  BatchSource(Lifecycle& lifecycle, const ChannelConfig& config, const ChannelStorage& storage,
              Partition& partition)
      : lifecycle_(lifecycle),
        config_(config),
        partition_(partition),
        ring_(partition.ring),
        on_device_(storage.producer_ring(partition.index).data),
        queue_(storage.batch_queue(partition.index)),
        pacer_(ring_, config.rests) {}

  bool advance() override {
    if (failed_) return false;
    bool worked = gather();
    failed_ = !lifecycle_.guard([&] {
      if (gathered_ != issued_ && started_ - finished_ < in_flight_.size() && due()) {
        issue();
        worked = true;
      }
      worked |= finished_ != started_ && complete_oldest();
    });
    if (failed_) partition_.copying = false;
    return worked || failed_;
  }

  Run next_run(Cursor from, u32 enough) override {
    Run run = read_run(ring_, from, enough, arrived_);
    // Gathering stops short of a misplaced word, so that run has not looked at it.
    if (run.end == from) run.misplaced = read_run(ring_, from, 1).misplaced;
    return run;
  }

  void skip_to(Cursor cursor) override { gathered_ = issued_ = arrived_ = cursor; }
  [[nodiscard]] bool dry_at(Cursor read) const override { return failed_ && read == arrived_; }
  [[nodiscard]] bool idle() const override { return gathered_ == arrived_; }
  [[nodiscard]] bool may_block() const override { return true; }

 private:
  struct Copy {
    std::uint64_t mark;
    Cursor end;
  };

  [[nodiscard]] u32 waiting() const { return position(gathered_) - position(issued_); }
  // A batch ends at the ring's end, so that it takes one copy instead of two.
  [[nodiscard]] u32 wanted() const {
    return std::min(config_.batch_records, ring_.capacity - ring_.offset(position(issued_)));
  }

  bool gather() {
    if (pacer_.resting()) return false;
    const Cursor before = gathered_;
    u32 claims = 0;
    while (waiting() < wanted()) {
      const Run run = read_run(ring_, gathered_, wanted() - waiting());
      if (run.end == gathered_) break;
      if (gathered_ == issued_) lingering_.restart();
      gathered_ = run.end;
      claims += run.claims;
    }
    pacer_.note(claims, position(gathered_) - position(before), waiting() < wanted());
    return gathered_ != before;
  }

  [[nodiscard]] bool due() const {
    if (waiting() >= wanted() || partition_.drains > 0 || lifecycle_.kernels_gone()) return true;
    // With the ring full and nothing else to deliver, no more can gather.
    if (partition_.read == issued_ && producer_blocked(ring_)) return true;
    // Behind a whole batch, these records would come no sooner, and small copies waste the link.
    if (position(issued_) - position(partition_.read) >= config_.batch_records) return false;
    return lingering_.elapsed() >= config_.linger;
  }

  void issue() {
    partition_.copying.store(true, std::memory_order_relaxed);  // The call itself may block.
    const std::size_t size = config_.record_bytes;
    const TraceRange range("batch copy", waiting() * size);
    for (u32 at = position(issued_); at != position(gathered_);) {
      const u32 offset = ring_.offset(at);
      const u32 left = position(gathered_) - at;
      // Only a batch's last claim can cross the ring's end, and a message does not wrap there.
      const u32 count = config_.messages ? left : std::min(left, ring_.capacity - offset);
      queue_.copy(ring_.data + offset * size, on_device_ + offset * size, count * size);
      at += count;
    }
    in_flight_[started_ % in_flight_.size()] = {queue_.mark(), gathered_};
    ++started_;
    issued_ = gathered_;
  }

  bool complete_oldest() {
    const Copy& oldest = in_flight_[finished_ % in_flight_.size()];
    if (!queue_.reached(oldest.mark)) return false;
    arrived_ = oldest.end;
    partition_.copying.store(++finished_ != started_, std::memory_order_relaxed);
    add_to(partition_.beats, 1);
    return true;
  }

  Lifecycle& lifecycle_;
  const ChannelConfig& config_;
  Partition& partition_;
  Ring ring_;
  const Byte* on_device_;
  CopyQueue& queue_;
  Pacer pacer_;

  Cursor gathered_ = partition_.read;
  Cursor issued_ = gathered_;
  Cursor arrived_ = gathered_;
  Stopwatch lingering_;
  std::array<Copy, 4> in_flight_{};
  u32 started_ = 0;
  u32 finished_ = 0;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Source> make_batch_source(Lifecycle& lifecycle, const ChannelConfig& config,
                                          const ChannelStorage& storage, Partition& partition) {
  return std::make_unique<BatchSource>(lifecycle, config, storage, partition);
}

}  // namespace hoststream::detail
