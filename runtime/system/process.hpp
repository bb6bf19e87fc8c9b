// Threads, CPUs and fork.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace hoststream::detail {

/// Starts a thread that takes no asynchronous signal and whose naps end on time.
std::thread start_thread(const std::string& name, std::function<void()> body);

/// Unlike a std::thread::id, it is never reused, and never 0.
inline std::uint64_t this_thread_number() noexcept {
  static std::atomic<std::uint64_t> last{0};
  thread_local const std::uint64_t number = ++last;
  return number;
}

/// Returns false if the system lets the thread run on none of `cpus`.
bool restrict_to_cpus(std::thread& thread, const std::vector<int>& cpus);

/// Those CPUs of a NUMA node that the calling thread may use.
std::vector<int> usable_cpus_of_node(int node);

/// Reads a list such as "0-3,8".
std::vector<int> parse_cpu_list(const std::string& list);

/// The first line of a file under /sys, or an empty string.
std::string read_system_line(const std::string& path);

/// How many times `fork` lies between the first process and this one. Safe in a signal handler.
unsigned fork_depth() noexcept;

/// Lets go of an object without destroying it. A forked child has neither its parent's threads nor
/// its rings, so it must not tear them down.
template <class T>
void forget(std::shared_ptr<T>& shared) noexcept {
  alignas(std::shared_ptr<T>) std::array<std::byte, sizeof shared> never_destroyed;
  new (never_destroyed.data()) std::shared_ptr<T>(std::move(shared));
}

}  // namespace hoststream::detail
