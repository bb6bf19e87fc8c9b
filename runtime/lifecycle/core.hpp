#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <memory>

#include "lifecycle/canary.hpp"
#include "lifecycle/crew.hpp"
#include "lifecycle/ending.hpp"
#include "lifecycle/supervisor.hpp"
#include "lifecycle/watchdog.hpp"
#include "memory/pool.hpp"
#include "system/process.hpp"
#include "threads/monitor.hpp"

namespace hoststream::detail {

/// The options that a channel shares with its feeds, checked and with the device chosen.
struct Settings {
  Settings(const char* given_name, Backend given_backend, std::optional<int> given_device,
           Seconds timeout, std::function<void(const Stall&)> callback);

  const char* name;  ///< What messages call the owner, such as "a channel".
  Backend backend;
  std::optional<int> device;
  Seconds stall_timeout;
  std::function<void(const Stall&)> on_stall;
  Pool* pool = nullptr;
};

/// Owns a lifecycle and its parts, and runs its supervisor and its watchdog on threads that the
/// whole process shares. Whoever uses the lifecycle or one of its ports shares ownership of this.
class Core : public std::enable_shared_from_this<Core> {
 public:
  /// A thread that takes longer than this to leave, outside user code, is stuck in a CUDA call.
  static constexpr Seconds leaving_patience = std::chrono::milliseconds(200);

  explicit Core(Settings settings);

  /// Adds the lifecycle's owner, and sets all to work. Unless it throws, `shut_down` must follow.
  void start(std::shared_ptr<Port> owner, const std::function<void()>& start_threads);
  /// Winds down, and stops all work. Returns false if user code is still running.
  bool shut_down() noexcept;
  void close(const Streams& streams);
  /// Has the supervisor look soon, after a change that it would be slow to notice.
  void hurry() { supervising_.hurry(this); }
  [[nodiscard]] bool in_forked_child() const noexcept { return forks_ != fork_depth(); }

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] Device& device() const { return settings_.pool->device(); }
  [[nodiscard]] Lifecycle& lifecycle() { return lifecycle_; }
  [[nodiscard]] Supervisor& supervisor() { return supervisor_; }
  [[nodiscard]] Crew& crew() { return crew_; }
  [[nodiscard]] Ending& ending() { return ending_; }

 private:
  bool stop_work() noexcept;
  Seconds supervise(Seconds fair_delay);
  Seconds watch(Seconds fair_delay);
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
  Crew crew_{*this};
  Ending ending_{*this};
  Stopwatch since_watching_;
  std::atomic<bool> reporting_{false};
};

}  // namespace hoststream::detail
