#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <memory>
#include <thread>
#include <vector>

#include "lifecycle/canary.hpp"
#include "lifecycle/supervisor.hpp"
#include "lifecycle/watchdog.hpp"
#include "memory/pool.hpp"
#include "system/process.hpp"
#include "threads/monitor.hpp"

namespace hoststream::detail {

/// The options that a channel shares with its feeds, checked and with the device chosen.
struct Settings {
  Settings(Backend given_backend, std::optional<int> given_device, Seconds timeout,
           std::function<void(const Stall&)> callback);

  Backend backend;
  std::optional<int> device;
  Seconds stall_timeout;
  std::function<void(const Stall&)> on_stall;
  Pool* pool = nullptr;
};

/// A lifecycle at work: its supervisor and its watchdog run on threads that the whole process
/// shares, and its owner may start threads of its own.
///
/// Whoever uses the lifecycle or one of its ports shares ownership of this, so that a thread which
/// is stuck in a CUDA call can be left behind.
class Core : public std::enable_shared_from_this<Core> {
 public:
  explicit Core(Settings settings);

  /// Adds the lifecycle's owner, and sets all to work. Unless it throws, `shut_down` must follow.
  void start(std::shared_ptr<Port> owner, const std::function<void()>& start_threads);
  /// Starts a thread on which user code may run, and for which `shut_down` waits. Returns false if
  /// the system lets it run on none of `cpus`; with none, it inherits those of the caller.
  bool start_thread(const std::string& name, std::function<void()> body,
                    const std::vector<int>& cpus = {});
  /// Cancels, waits for running user code, and ends the lifecycle. Returns false if it was called
  /// from that code.
  bool shut_down() noexcept;

  void close(const Streams& streams);
  /// A Resident's last launch has ended.
  void dismiss_resident();
  /// Runs user code on the calling thread, during which `refuse_own_thread` throws there.
  void call_as_own_thread(const std::function<void()>& code) const;
  /// Throws if the calling thread is one that `call` would wait for.
  void refuse_own_thread(const char* call) const;
  [[nodiscard]] bool in_forked_child() const noexcept { return forks_ != fork_depth(); }

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Device& device() const { return settings_.pool->device(); }
  [[nodiscard]] Lifecycle& lifecycle() { return lifecycle_; }
  [[nodiscard]] Supervisor& supervisor() { return supervisor_; }

 private:
  Seconds supervise(Seconds fair_delay);
  Seconds watch(Seconds fair_delay);
  void look_for_blocked_calls();
  std::thread make_thread(const std::string& name, std::function<void()> body);
  void report(const std::string& text, std::function<void()> callback = {});

  const Settings settings_;
  const unsigned forks_ = fork_depth();
  Monitor& supervising_;
  Monitor& watching_;
  Monitor& probing_;
  Canary* const canary_;  // Null on the CPU backend, and if its reports are turned off.
  Lifecycle lifecycle_;
  Supervisor supervisor_{lifecycle_, device()};
  Watchdog watchdog_{lifecycle_, settings_.stall_timeout};
  Stopwatch since_watching_;

  std::mutex threads_mutex_;  // A Resident may add its thread at any time.
  std::vector<std::thread> threads_;
  std::thread reporter_;
  std::atomic<bool> reporting_{false};
  std::atomic<int> threads_running_{0};
};

}  // namespace hoststream::detail
