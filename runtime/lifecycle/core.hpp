#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <memory>
#include <thread>
#include <vector>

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
  /// For `start_threads`: starts a thread on which user code may run. `shut_down` waits for it.
  std::thread& start_thread(const std::string& name, std::function<void()> body);
  /// Cancels, waits for running user code, and ends the lifecycle. Returns false if it was called
  /// from that code.
  bool shut_down() noexcept;

  void close(const Streams& streams);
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
  void report(Stall stall);

  const Settings settings_;
  const unsigned forks_ = fork_depth();
  Monitor& supervising_;
  Monitor& watching_;
  Lifecycle lifecycle_;
  Supervisor supervisor_{lifecycle_, device()};
  Watchdog watchdog_{lifecycle_, settings_.stall_timeout};
  Stopwatch since_watching_;

  std::vector<std::thread> threads_;
  std::thread reporter_;
  std::atomic<bool> reporting_{false};
  int threads_started_ = 0;
  std::atomic<int> threads_left_{0};
};

}  // namespace hoststream::detail
