// Threads, CPUs and fork.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace hoststream::detail {

/// Starts a thread that takes no asynchronous signal and whose naps end on time.
std::thread start_thread(const std::string& name, std::function<void()> body);

/// True on a thread that `start_thread` has started, and so in every callback.
bool on_library_thread() noexcept;

/// Unlike a std::thread::id, it is never reused, and never 0.
inline std::uint64_t this_thread_number() noexcept {
  static std::atomic<std::uint64_t> last{0};
  thread_local const std::uint64_t number = ++last;
  return number;
}

/// Where and at what priority a thread runs, which the threads that it starts inherit. One thread
/// works for another only if they have the same, so that a starved thread holds up no other.
struct Placement {
  static Placement of_this_thread();
  friend auto operator<=>(const Placement&, const Placement&) = default;

  std::vector<int> cpus;
  int policy = 0;
  int nice = 0;
};

/// Returns false if the system lets the thread run on none of `cpus`.
bool restrict_to_cpus(std::thread& thread, const std::vector<int>& cpus);

std::vector<int> cpus_of_node(int node);

/// Reads a list such as "0-3,8".
std::vector<int> parse_cpu_list(const std::string& list);

/// The first line of a file under /sys, or an empty string.
std::string read_system_line(const std::string& path);

/// How many times `fork` lies between the first process and this one. Safe in a signal handler.
unsigned fork_depth() noexcept;

/// This process's one T, which is never destroyed. A forked child gets a new one: it has neither
/// its parent's pinned pages nor its threads, which may have held the locks.
template <class T>
T& per_process() {
  struct Made {
    Made* parents;  // Kept only so that leak checkers can reach it.
    unsigned forks = fork_depth();
    T value{};
  };
  static std::atomic<Made*> latest{nullptr};
  Made* found = latest.load();
  if (found != nullptr && found->forks == fork_depth()) return found->value;
  std::unique_ptr<Made> fresh(new Made{found});
  return (latest.compare_exchange_strong(found, fresh.get()) ? fresh.release() : found)->value;
}

/// This process's T for `key`, which is made at its first use and never destroyed.
template <class T, class Key>
T& per_process(const Key& key) {
  auto& [mutex, made] = per_process<std::pair<std::mutex, std::map<Key, T>>>();
  const std::scoped_lock lock(mutex);
  return made[key];
}

/// Lets go of an object without destroying it. A forked child has neither its parent's threads nor
/// its rings, so it must not tear them down.
template <class T>
void forget(std::shared_ptr<T>& shared) noexcept {
  alignas(std::shared_ptr<T>) std::array<std::byte, sizeof shared> never_destroyed;
  new (never_destroyed.data()) std::shared_ptr<T>(std::move(shared));
}

}  // namespace hoststream::detail
