#include "system/exit.hpp"

#include <cxxabi.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <exception>
#include <tuple>
#include <utility>

#include "system/process.hpp"

namespace hoststream::detail {
namespace {

std::atomic<bool> ending{false};
std::atomic<std::uintptr_t> last_number{0};
std::atomic<std::terminate_handler> earlier_handler{nullptr};

struct Duties {
  std::recursive_mutex doing;
  std::mutex mutex;
  std::map<std::uintptr_t, std::function<void(ExitDuty::Pass)>> all;
};

/// `exit` destroys the main thread's variables before any static object.
struct MainThreadsEnd : Immovable {
  ~MainThreadsEnd() {
    if (syscall(SYS_gettid) == getpid()) ending = true;
  }
};

/// Does the duties from that number on. A second thread that ends the process waits for the first.
void do_duties(std::uintptr_t first) noexcept {
  ending = true;
  auto& duties = per_process<Duties>();
  const std::scoped_lock one_at_a_time(duties.doing);
  std::unique_lock lock(duties.mutex);
  const decltype(duties.all) due(duties.all.lower_bound(first), duties.all.end());
  lock.unlock();
  for (const auto pass : {ExitDuty::stop, ExitDuty::deliver, ExitDuty::flush}) {
    for (auto duty = due.rbegin(); duty != due.rend(); ++duty) duty->second(pass);
  }
}

void on_terminate() {
  thread_local bool again = false;
  if (!std::exchange(again, true)) do_duties(0);
  if (const auto earlier = earlier_handler.load()) earlier();
  std::abort();
}

/// Unlike `atexit`, this takes a key by which the handler can be taken back. That calls it too.
void at_exit(void (*handler)(void*), std::uintptr_t number, void* key) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed
  abi::__cxa_atexit(handler, reinterpret_cast<void*>(number), key);
}
thread_local bool taking_back = false;

}  // namespace

void say(const std::string& text) {
  const std::string line = text + '\n';
  if (!ending) return void(std::fputs(line.c_str(), stderr));
  // A log's writer may be stuck in this very file, and hold its lock.
  pollfd file{STDERR_FILENO, POLLOUT, 0};
  if (poll(&file, 1, 100) == 1) std::ignore = write(file.fd, line.data(), line.size());
}

bool process_is_ending() noexcept { return ending; }

void do_exit_duties() noexcept { do_duties(0); }

ExitDuty::ExitDuty(std::function<void(Pass)> work) : number_(++last_number) {
  static std::once_flag first;
  std::call_once(first, [] {
    earlier_handler = std::set_terminate(on_terminate);
    std::atexit([] { do_duties(0); });  // It flushes the sinks once more, after all channels.
  });
  thread_local const MainThreadsEnd watch;
  auto& duties = per_process<Duties>();
  std::unique_lock lock(duties.mutex);
  duties.all.emplace(number_, std::move(work));
  lock.unlock();
  hurry();
}

ExitDuty::~ExitDuty() {
  taking_back = true;
  abi::__cxa_finalize(this);
  taking_back = false;
  auto& duties = per_process<Duties>();
  const std::scoped_lock lock(duties.mutex);
  duties.all.erase(number_);
}

void ExitDuty::hurry() noexcept {
  const auto handler = [](void* number) {
    if (!taking_back) do_duties(reinterpret_cast<std::uintptr_t>(number));
  };
  at_exit(handler, number_, this);
}

void ExitDuty::foresee() noexcept {
  const auto handler = [](void* /*number*/) {
    if (!taking_back) ending = true;
  };
  at_exit(handler, number_, this);
}

}  // namespace hoststream::detail
