// The producers' clock, and how its times translate to the host's.
#pragma once

#include <chrono>
#include <cmath>
#include <future>
#include <stdexcept>

#include "common/launcher.cuh"

namespace app {

/// Nanoseconds, by the GPU's timer or, on a host thread, by the steady clock.
HOSTSTREAM_HOST_DEVICE inline u64 producer_time() {
#ifdef __CUDA_ARCH__
  u64 time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
#else
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
#endif
}

/// Seconds, by the steady clock.
inline double host_time() {
  return hoststream::Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// Both clocks at one moment.
struct Moment {
  double host = 0;
  u64 producer = 0;
  double error = INFINITY;  ///< The two may be this many seconds apart.

  /// False if a profiler has kept the host and the kernel from running side by side.
  [[nodiscard]] bool aligned() const { return error < 1e-3; }
  [[nodiscard]] Moment required() const {
    if (aligned()) return *this;
    throw std::runtime_error(
        "cannot align the GPU's clock with the host's; is a profiler running?");
  }
};

/// The clocks drift apart, so a time is placed between a moment before it and one after it.
inline double as_host_time(u64 time, const Moment& before, const Moment& after) {
  const double tick =
      (after.host - before.host) / static_cast<double>(after.producer - before.producer);
  return before.host + static_cast<double>(static_cast<long long>(time - before.producer)) * tick;
}

#ifdef __CUDACC__
/// Answers each new question with the time. It also ends by itself, since a profiler may keep the
/// host from asking.
struct TellTime {
  struct Shared {};
  static constexpr u64 no_more = ~u64{0};
  volatile u64* question;
  volatile u64* answer;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& /*block*/, Worker /*me*/,
                                         Shared& /*shared*/) const {
    const u64 deadline = producer_time() + 100'000'000;
    for (u64 answered = 0; answered != no_more && producer_time() < deadline;) {
      const u64 asked = *question;
      if (asked != answered) *answer = producer_time();
      answered = asked;
    }
  }
};

/// Takes the middle of the quickest of many round trips to a kernel.
inline Moment align_gpu_clock(Launcher& launcher) {
  constexpr u32 line_words = 16;
  u64* words = nullptr;
  check(cudaHostAlloc(&words, 2 * line_words * sizeof(u64), cudaHostAllocMapped));
  const std::shared_ptr<u64> owner(words, cudaFreeHost);
  const TellTime lines{words, words + line_words};
  *lines.question = 0;
  *lines.answer = 0;
  // A launch blocks under a profiler, and with CUDA_LAUNCH_BLOCKING.
  auto kernel = std::async(std::launch::async, [&] {
    launcher.launch({1, 1}, lines);
    launcher.wait();
  });
  const auto ended = [&] {
    return kernel.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  };
  Moment best;
  u64 last = 0;
  for (u64 question = 1; question <= 300 && !ended(); ++question) {
    const double asked = host_time();
    *lines.question = question;
    for (u32 turn = 1; *lines.answer == last && (turn % 65536 != 0 || !ended());) ++turn;
    const double half = (host_time() - asked) / 2;
    if (*lines.answer == last) break;
    last = *lines.answer;
    if (half < best.error) best = {asked + half, last, half};
  }
  *lines.question = TellTime::no_more;
  kernel.get();
  return best;
}
#endif

/// Reads both clocks. No other kernel may be running.
inline Moment align_clocks([[maybe_unused]] Launcher& launcher) {
#ifdef __CUDACC__
  if (launcher.on_gpu()) return align_gpu_clock(launcher);
#endif
  const u64 time = producer_time();
  return {static_cast<double>(time) * 1e-9, time, 0};
}

}  // namespace app
