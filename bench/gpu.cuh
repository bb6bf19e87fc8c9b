// What the GPU-only measurements share.
#pragma once

#include <pthread.h>

#include <future>
#include <hoststream/resident.hpp>
#include <latch>
#include <memory>
#include <optional>

#include "common/clock.cuh"
#include "workload.cuh"

namespace bench {

using app::check;

/// Every experimental loop on the GPU gives up after this long.
inline constexpr u64 patience_ns = 20'000'000'000;

template <class T>
std::shared_ptr<T[]> pinned(std::size_t count) {
  T* memory = nullptr;
  check(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped));
  std::memset(memory, 0, count * sizeof(T));
  return {memory, cudaFreeHost};
}

/// A word that the host and the GPU share, on a line of its own.
struct alignas(128) Line {
  u64 word;

  __host__ __device__ u64 read() const { return *static_cast<const volatile u64*>(&word); }
  __host__ __device__ void write(u64 value) { *static_cast<volatile u64*>(&word) = value; }
};

/// Spins until the host has written `value`. Returns false if that never comes.
__device__ inline bool await_word(Line& line, u64 value) {
  for (u32 reads = 0; reads < patience_ns / 2000; ++reads) {
    if (line.read() == value) return true;
  }
  return false;
}

/// Spins on the host.
template <class Condition>
void spin_until(Condition condition) {
  double deadline = 0;
  for (u32 turn = 1; !condition(); ++turn) {
    if (turn % (1 << 20) != 0) continue;
    if (deadline == 0) deadline = now() + patience_ns * 1e-9;
    if (now() > deadline) throw std::runtime_error("the GPU did not answer");
  }
}

/// Latency depends on the core, so contenders that are compared all use this one.
inline int latency_cpu() {
  cpu_set_t allowed;
  sched_getaffinity(0, sizeof allowed, &allowed);
  int cpu = CPU_SETSIZE - 1;
  while (CPU_ISSET(cpu, &allowed) == 0) --cpu;
  return cpu;
}

template <class Work>
void run_on_latency_cpu(Work work) {
  std::async(std::launch::async, [&] {
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    CPU_SET(latency_cpu(), &cpus);
    sched_setaffinity(0, sizeof cpus, &cpus);
    work();
  }).get();
}

/// Starts the trial, and runs `work(i)` on `count` threads that were made before.
template <class Work>
void run_on_threads(Trial& trial, int count, Work work) {
  std::atomic<bool> go{false};
  std::latch ready(count);
  std::vector<std::future<void>> threads(count);
  for (int i = 0; i < count; ++i) {
    threads[i] = std::async(std::launch::async, [&, i] {
      check(cudaSetDevice(0));  // Binds the thread to the context.
      ready.count_down();
      while (!go) std::this_thread::yield();
      work(i);
    });
  }
  ready.wait();
  trial.start();
  go = true;
  for (auto& thread : threads) thread.get();
}

/// Launches a kernel that stays, in slices if the setup says so, and closes the channel behind it.
template <class T, class Launch>
[[nodiscard]] std::optional<hoststream::Resident> launch_to_stay(const Setup& setup,
                                                                 app::Launcher& launcher,
                                                                 hoststream::Channel<T>& channel,
                                                                 Launch launch) {
  if (setup.sliced) return hoststream::Resident(channel, launch);
  launch(launcher.streams().front());
  channel.close(launcher.streams());
  return std::nullopt;
}

template <class Kernel>
double registers(Kernel* kernel) {
  cudaFuncAttributes attributes{};
  check(cudaFuncGetAttributes(&attributes, kernel));
  return attributes.numRegs;
}

inline Figures percentiles(const std::vector<double>& seconds) {
  return {{"p50_us", quantile(seconds, 0.5) * 1e6},
          {"p99_us", quantile(seconds, 0.99) * 1e6},
          {"p999_us", quantile(seconds, 0.999) * 1e6},
          {"max_us", quantile(seconds, 1) * 1e6}};
}

}  // namespace bench
