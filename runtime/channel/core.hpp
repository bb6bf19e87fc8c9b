#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "channel/state.hpp"
#include "channel/supervisor.hpp"
#include "delivery/leases.hpp"
#include "delivery/subscribers.hpp"
#include "system/process.hpp"

namespace hoststream::detail {

/// A channel's threads and operations. The channel, its leases and its threads share ownership, so
/// that a thread stuck in a CUDA call can be left behind.
class Core : public std::enable_shared_from_this<Core> {
 public:
  Core(Cargo cargo, const Options& options, Origin origin) : state(cargo, options, origin) {}

  void start_threads();
  void shut_down() noexcept;
  [[nodiscard]] bool in_forked_child() const noexcept { return forks_ != fork_depth(); }

  RawWriter writer(std::optional<int> partition);
  void subscribe(RawCallback callback, SubscribeOptions options);
  RawLease receive(Seconds timeout, Receiving how);
  int fd();
  void give_back(int partition, u32 first, u32 runs) noexcept {
    leases_->give_back(partition, first, runs);
  }
  bool drain_for(Seconds timeout, const Streams& streams);
  void close(const Streams& streams);
  std::optional<Stats> finish_for(Seconds timeout, const Streams& streams);
  RawWait begin_drain(const Streams& streams);
  RawWait begin_finish(const Streams& streams);

  State state;

 private:
  /// The audit's copies take some 20 us, unless they are queued behind another channel's kernel.
  static constexpr Seconds audit_patience = std::chrono::milliseconds(250);

  /// Notices a caller that waits for records to be received, when only it could receive them.
  class SelfWait;
  /// A drain and a finish under way.
  class Draining;
  class Finishing;

  void start_thread(const std::string& name, const std::vector<int>& cpus, bool cpus_required,
                    std::function<void()> body);
  void poll(u32 partition);
  void supervise();
  Consumer& choose_consumer();
  Leases& pull_consumer(const char* call);
  void refuse_own_thread(const char* call) const;
  [[nodiscard]] int running_user_code() const;
  template <class Call>
  RawWait begin(const char* name, const Streams& streams);
  void audit();

  unsigned forks_ = fork_depth();
  Supervisor supervisor_{state};
  Subscribers subscribers_{state};
  std::unique_ptr<Leases> leases_;

  std::mutex setup_mutex_;
  std::atomic<Consumer*> consumer_{nullptr};  // Chosen once, at the first use.
  std::vector<std::thread> threads_;
  std::atomic<int> threads_running_{0};

  std::mutex outcome_mutex_;
  std::atomic<bool> outcome_fixed_{false};
  std::optional<Stats> outcome_;
};

}  // namespace hoststream::detail
