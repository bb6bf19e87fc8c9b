#include "system/waiting.hpp"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <ctime>
#include <hoststream/detail/device/platform.hpp>
#include <thread>

#include "system/caller.hpp"

namespace hoststream::detail {
namespace {

/// Longer than a kernel launch and a short step, so that a drain loop never finds a poller asleep.
constexpr Seconds spin_before_napping = std::chrono::microseconds(100);

void relax() noexcept {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace

void pause_host_thread(u32 nanoseconds) noexcept {
  Caller::announce_wait();
  if (nanoseconds < 2000) {
    sched_yield();
  } else {
    std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
  }
}

u64 host_nanoseconds() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void Doorbell::ring() noexcept {
  rings_.fetch_add(1);
  if (sleepers_.load() == 0) return;
  const int saved = errno;
  syscall(SYS_futex, &rings_, FUTEX_WAKE_PRIVATE, INT_MAX);
  errno = saved;
}

void Doorbell::sleep(std::uint32_t seen, Seconds at_most) noexcept {
  if (rings() != seen) return;
  Caller::announce_wait();
  const double seconds = std::clamp(at_most.count(), 0.0, 1e6);
  const auto whole = static_cast<std::time_t>(seconds);
  const timespec timeout{whole, static_cast<long>((seconds - static_cast<double>(whole)) * 1e9)};
  sleepers_.fetch_add(1);
  syscall(SYS_futex, &rings_, FUTEX_WAIT_PRIVATE, seen, at_most >= forever ? nullptr : &timeout);
  sleepers_.fetch_sub(1);
}

void Waiter::pause_for_caller(Seconds nap) {
  Caller::allow_interrupt();
  pause(Caller::can_interrupt() ? std::min(nap, Caller::interval) : nap);
}

bool Waiter::spin_once() noexcept {
  if (policy_ == yield) sched_yield();
  if (policy_ != spin_then_nap) return true;
  if (++pauses_ == 1) idle_.restart();
  if (idle_.elapsed() > spin_before_napping) return false;
  pauses_ % 128 == 0 ? void(sched_yield()) : relax();
  return true;
}

}  // namespace hoststream::detail
