#include "system/process.hpp"

#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/error.hpp>
#include <sstream>
#include <system_error>

#include "system/interface.hpp"

namespace hoststream::detail {
namespace {

std::atomic<unsigned> forks{0};
thread_local bool is_library_thread = false;

/// A new thread inherits its creator's mask, so it is never without one.
class SignalsBlocked : Immovable {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGPROF}) sigdelset(&blocked, fault);
    pthread_sigmask(SIG_BLOCK, &blocked, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

std::thread start_thread(const std::string& name, std::function<void()> body) {
  const SignalsBlocked blocked;
  try {
    return std::thread([name, body = std::move(body)] {
      prctl(PR_SET_NAME, name.c_str());
      prctl(PR_SET_TIMERSLACK, 1000UL);
      is_library_thread = true;
      body();
    });
  } catch (const std::system_error& error) {
    throw Error("hoststream: cannot start the thread " + name + ": " + error.what() +
                ". Use fewer channels or partitions, or raise `ulimit -u`.");
  }
}

bool on_library_thread() noexcept { return is_library_thread; }

bool restrict_to_cpus(std::thread& thread, const std::vector<int>& cpus) {
  cpu_set_t set;
  CPU_ZERO(&set);
  for (const int cpu : cpus) CPU_SET(cpu, &set);
  return pthread_setaffinity_np(thread.native_handle(), sizeof set, &set) == 0;
}

Placement Placement::of_this_thread() {
  Placement found{{}, sched_getscheduler(0), getpriority(PRIO_PROCESS, 0)};
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return found;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) found.cpus.push_back(cpu);
  }
  return found;
}

std::vector<int> cpus_of_node(int node) {
  return parse_cpu_list(
      read_system_line("/sys/devices/system/node/node" + std::to_string(node) + "/cpulist"));
}

std::vector<int> parse_cpu_list(const std::string& list) {
  std::vector<int> cpus;
  std::istringstream in(list);
  for (int first = 0; in >> first; in.ignore()) {
    int last = first;
    if (in.peek() == '-') in.ignore() >> last;
    for (int cpu = first; cpu <= last; ++cpu) cpus.push_back(cpu);
  }
  return cpus;
}

std::string read_system_line(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

unsigned fork_depth() noexcept {
  // A channel's constructor is the first caller, never a signal handler.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

u32 host_thread_index() noexcept {
  static std::atomic<u32> next{0};
  thread_local const u32 index = next++;
  return index;
}

}  // namespace hoststream::detail
