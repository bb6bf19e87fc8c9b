#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "channel/leases.hpp"
#include "channel/poller_thread.hpp"
#include "channel/subscribers.hpp"
#include "listeners/listener_thread.hpp"

namespace hoststream::detail {

/// What a channel is made from.
struct Blueprint {
  const char* name;  ///< See Settings.
  RecordFormat format;
  Origin origin{};
  /// A tap and a log change some sizes, and a tap also empties the ring itself.
  std::function<void(ChannelShape&)> layout{};
  MakeSource source{};
};

/// A channel: its memory, its pollers and its consumer. Its lifecycle owns it.
class ChannelPort final : public Port, public Owner {
 public:
  /// Makes a channel and sets it to work. The pointer shares ownership of its Core.
  static std::shared_ptr<ChannelPort> start(const Blueprint& blueprint, const Options& options);
  ChannelPort(Core& core, ChannelConfig config, const Blueprint& blueprint);
  ~ChannelPort() override { settle_storage(); }
  void shut_down() noexcept;
  /// Those that still exist, detached or not.
  std::vector<std::shared_ptr<ListenerThread>> listener_threads();

  /// Fixes the consumer: without subscribers or listeners, records will go to `receive`.
  void open() override;
  u64 writer(std::optional<int> partition);
  void subscribe(RawCallback callback, SubscribeOptions options);
  std::shared_ptr<ListenerThread> listen(RawListen callback, const ListenOptions& options);
  RawLease receive(const std::shared_ptr<ChannelPort>& self, Seconds timeout, Receiving how);
  int fd() { return leases_for("fd").fd(); }
  void give_back(int partition, u32 first, u32 runs) noexcept;

  [[nodiscard]] Core& core() const { return core_; }
  [[nodiscard]] const ChannelConfig& config() const { return config_; }
  [[nodiscard]] u64 handle() const { return storage_->handle(); }
  [[nodiscard]] bool for_gpu() const { return (handle() & handle_for_gpu) != 0; }
  /// True while a Resident runs host threads in slices.
  [[nodiscard]] bool has_slices_on_host() const {
    return !for_gpu() && lifecycle_.has_launches_to_come();
  }
  [[nodiscard]] Partition& partition(u32 index) { return partitions_[index]; }
  [[nodiscard]] Source& first_source() const { return *first_source_; }
  [[nodiscard]] Fanout& listeners() { return listeners_; }
  [[nodiscard]] bool is_pulled() const {
    return consumer_ != nullptr && consumer_ != &subscribers_;
  }
  [[nodiscard]] bool pollers_stopped() const { return pollers_stopped_ == config_.partitions; }

  [[nodiscard]] u32 partitions() const override { return config_.partitions; }
  [[nodiscard]] Signals signals() const override { return storage_->signals(); }
  [[nodiscard]] bool delivers() const override { return true; }
  void wake() noexcept override;
  void spare_listeners() override;
  bool count_late_pushes(bool may_start) override;
  // The rest tells how the channel stands, and is in diagnosis.cpp.
  Sample sample(u32 index, const Sample& last, Overview& overview) override;
  [[nodiscard]] const char* partition_name() const override { return "partition"; }
  [[nodiscard]] const char* explain(StallCause cause) const override;
  void check_reports() override;
  [[nodiscard]] std::optional<Backlog> backlog() override;
  [[nodiscard]] Delivery delivery() override;
  [[nodiscard]] int running_callbacks() const override;
  [[nodiscard]] Stats counts() const noexcept override;
  [[nodiscard]] Stats counts_of(const Partition& partition) const noexcept;

 private:
  void start_threads();
  void deliver(u32 index);
  void conclude();
  Audit audit();
  [[nodiscard]] u64 refusals() const;
  void settle_storage();
  void refuse_if_tap(const char* call) const;
  Leases& leases_for(const char* call);
  bool help_poll();

  Core& core_;
  Lifecycle& lifecycle_;
  const ChannelConfig config_;
  const Pool::Loan<ChannelStorage> storage_;
  std::vector<Partition> partitions_;
  Fanout listeners_{lifecycle_, config_.format(), config_.partitions};
  Holding holding_{partitions_, core_.settings().stall_timeout};
  std::deque<PollerThread> pollers_;
  Source* first_source_ = nullptr;
  std::atomic<bool> auditing_{true};  // The first audit is that of `conclude`.
  std::atomic<u64> refusals_counted_{0};
  std::atomic<u32> pollers_stopped_{0};
  /// For each partition, its drops when the tail last moved or nothing was leased.
  std::vector<u64> dropped_before_;

  std::mutex setup_mutex_;
  Subscribers subscribers_{lifecycle_, config_, partitions_};
  std::vector<std::weak_ptr<ListenerThread>> listener_threads_;
  std::unique_ptr<Leases> leases_;
  std::atomic<Consumer*> consumer_{nullptr};  // One of those two, chosen by `open`.
};

}  // namespace hoststream::detail
