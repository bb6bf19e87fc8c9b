// Kernels that log, for the CPU backend. They have only the wheel's headers, so they
// bring the few functions that the C++ library would.
#include <sched.h>

#include <chrono>
#include <hoststream/logger.cuh>

namespace hoststream::detail {
void pause_host_thread(u32 /*nanoseconds*/) noexcept { sched_yield(); }
u32 host_thread_index() noexcept { return 4; }
u64 host_nanoseconds() noexcept {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}
void check_use_on_host(u64 /*handle*/) {}
}  // namespace hoststream::detail

#line 41 "solve.cu"
extern "C" void say(unsigned long long logger, const char* text) {
  HOSTSTREAM_PRINTF(hoststream::Logger(logger), "%s", text);
}

extern "C" void check(unsigned long long logger, int i, int n) {
  HOSTSTREAM_CHECK(hoststream::Logger(logger), i < n, "i is %d", i);
}
