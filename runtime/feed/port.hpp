#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "feed/storage.hpp"
#include "lifecycle/core.hpp"

namespace hoststream::detail {

/// What a lifecycle knows of a feed: its memory, and enough of its writers to explain a stall. It
/// outlives the feed for as long as readers may come for the rest of the records.
class FeedPort final : public Input, public Owner {
 public:
  /// It takes its stop and cancel from `channel`; if there is none, it has its own.
  FeedPort(Core& core, const FeedConfig& config, std::optional<Signals> channel);

  [[nodiscard]] const FeedStorage& storage() const { return *storage_; }
  [[nodiscard]] FeedStats stats() const noexcept;
  /// Refuses further writes. Under a Resident, readers learn of it only in a later slice.
  void close() noexcept override;
  [[nodiscard]] bool closed() const noexcept { return closed_; }

  /// Counts the writers that wait for their turn at a partition.
  [[nodiscard]] std::atomic<int>& queued(u32 partition) { return queued_[partition]; }
  /// Call when a reader is made, or a writer finds no room. Until then, records may wait.
  void expect_reading() {
    if (!reading_due_) reading_due_ = true;
  }
  void note_writer(u64 thread);
  /// The Feed is gone, so that only readers can still use its memory.
  void orphan() noexcept { orphaned_ = true; }

  [[nodiscard]] u32 partitions() const override { return controls_.size(); }
  Sample sample(u32 partition, const Sample& last, Overview& overview) override;
  [[nodiscard]] const char* partition_name() const override { return "feed partition"; }
  [[nodiscard]] const char* explain(StallCause cause) const override;
  void on_producers_done() override;
  [[nodiscard]] u64 awaited() const noexcept override { return reading_due_ ? unread() : 0; }
  bool prepare_slice() override;
  [[nodiscard]] bool spent() const override;
  [[nodiscard]] Signals signals() const override { return storage_->signals(); }
  void open() override { lifecycle_.open(); }

 private:
  [[nodiscard]] u64 unread() const noexcept;
  [[nodiscard]] bool waits_for_itself() const;
  void show_end(bool shown) noexcept;

  Lifecycle& lifecycle_;
  const Pool::Loan<FeedStorage> storage_;
  std::span<FeedHostControl> controls_;
  std::vector<std::atomic<int>> queued_;
  std::mutex closing_mutex_;  // Guards changes of the next two.
  std::atomic<bool> closed_{false};
  std::atomic<bool> end_shown_{false};  // The heads tell readers that the feed is closed.
  std::atomic<bool> reading_due_{false};
  std::atomic<bool> orphaned_{false};
  std::atomic<u64> only_writer_{0};  // A thread's number, 0 for none yet, or `several`.
};

}  // namespace hoststream::detail
