// Runs one kernel body on either backend: on a stream, or on host threads in the same order.
#pragma once

#include <atomic>
#include <barrier>
#include <cstring>
#include <hoststream/channel.hpp>
#include <list>
#include <numeric>
#include <thread>
#include <vector>

#include "support/setup.hpp"

using hoststream::BufferedWriter;
using hoststream::Channel;
using hoststream::Overflow;
using hoststream::PushResult;
using hoststream::Records;
using hoststream::Stage;
using hoststream::Stats;
using hoststream::Writer;
using u32 = unsigned;
using u64 = unsigned long long;

#define BODY [=] HOSTSTREAM_HOST_DEVICE(const Thread& t [[maybe_unused]])

struct Grid {
  u32 blocks = 1;
  u32 threads = 1;
  [[nodiscard]] u32 size() const { return blocks * threads; }
};

/// Many producers, with a partial warp in each block on the GPU.
inline Grid crowd() { return scaled(Grid{light_run() ? 2U : 40U, 200}, Grid{2, 3}); }

inline constexpr u32 shared_bytes = 8192 + 256;

struct HostBlock {
  explicit HostBlock(u32 threads) : barrier(threads) {}
  std::barrier<> barrier;
  std::atomic<bool> vote{false};
  u64 broadcast = 0;
  alignas(16) unsigned char shared[shared_bytes]{};
};

/// What a body knows about itself. It is also the group that stands for its block.
struct Thread {
  u32 index;
  u32 rank;
  u32 block_size;
  void* shared;
  HostBlock* host;

  HOSTSTREAM_HOST_DEVICE u32 size() const { return block_size; }
  HOSTSTREAM_HOST_DEVICE u32 thread_rank() const { return rank; }
  template <class S>
  HOSTSTREAM_HOST_DEVICE S& stage() const {
    static_assert(sizeof(S) <= shared_bytes);
    return *static_cast<S*>(shared);
  }
#ifdef __CUDA_ARCH__
  __device__ void sync() const { __syncthreads(); }
  __device__ bool any(bool vote) const { return __syncthreads_or(vote) != 0; }
  __device__ dim3 group_dim() const { return blockDim; }
#else
  HOSTSTREAM_HOST_DEVICE void sync() const { host->barrier.arrive_and_wait(); }
  HOSTSTREAM_HOST_DEVICE u64 shfl(u64 value, u32 from) const {
    if (rank == from) host->broadcast = value;
    sync();
    return host->broadcast;
  }
  HOSTSTREAM_HOST_DEVICE bool any(bool vote) const {
    if (vote) host->vote = true;
    sync();
    const bool result = host->vote;
    sync();
    return result;
  }
#endif
};

#ifdef __CUDACC__
#define REQUIRE_CUDA(call) REQUIRE((call) == cudaSuccess)

template <class Body>
__global__ void run_body(Body body) {
  extern __shared__ uint4 shared[];
  body(Thread{blockIdx.x * blockDim.x + threadIdx.x, threadIdx.x, blockDim.x, shared, nullptr});
}
#endif

/// Zeroed memory that bodies and the host can both use. It is never freed, as that would wait for
/// resident kernels.
template <class T>
T* mapped(std::size_t count = 1) {
  void* memory = nullptr;
#ifdef __CUDACC__
  if (on_cuda()) REQUIRE_CUDA(cudaHostAlloc(&memory, count * sizeof(T), cudaHostAllocMapped));
#endif
  static auto& kept = *new std::list<std::vector<u64>>;
  if (!on_cuda()) memory = kept.emplace_back(count * sizeof(T) / sizeof(u64) + 1).data();
  std::memset(memory, 0, count * sizeof(T));
  return static_cast<T*>(memory);
}

/// A flag that one side raises and the other waits for.
class Flag {
 public:
  HOSTSTREAM_HOST_DEVICE void raise() const {
    using namespace hoststream::detail;
    store<Scope::system, Order::release>(*word_, u64{1});
  }
  HOSTSTREAM_HOST_DEVICE bool raised() const {
    using namespace hoststream::detail;
    return load<Scope::system, Order::acquire>(*word_) != 0;
  }
  /// For bodies; the suite's deadline ends the process if it never comes.
  HOSTSTREAM_HOST_DEVICE void await() const {
    while (!raised()) hoststream::detail::pause(1000);
  }

 private:
  u64* word_ = mapped<u64>();
};

/// How each thread's pushes were answered.
class Answers {
 public:
  explicit Answers(Grid grid) : counts_(mapped<Counts>(grid.size())), threads_(grid.size()) {}

  struct Counts {
    u64 ok = 0;
    u64 dropped = 0;
    u64 cancelled = 0;
    /// Returns false for `cancelled`.
    HOSTSTREAM_HOST_DEVICE bool add(PushResult result) {
      ok += result == PushResult::ok ? 1 : 0;
      dropped += result == PushResult::dropped ? 1 : 0;
      cancelled += result == PushResult::cancelled ? 1 : 0;
      return result != PushResult::cancelled;
    }
  };

  HOSTSTREAM_HOST_DEVICE void set(const Thread& t, const Counts& counts) const {
    counts_[t.index] = counts;
  }
  [[nodiscard]] Counts total() const {
    return std::accumulate(counts_, counts_ + threads_, Counts{}, [](Counts a, Counts b) {
      return Counts{a.ok + b.ok, a.dropped + b.dropped, a.cancelled + b.cancelled};
    });
  }
  /// The design's fourth promise.
  void check_against(const Stats& stats) const {
    CHECK(total().ok + total().dropped == stats.delivered + stats.dropped + stats.discarded);
    CHECK(stats.exact);
  }

 private:
  Counts* counts_;
  u32 threads_;
};

/// Launches a body on a stream. On the CPU backend, it runs the body to its end.
template <class Body>
void launch_on([[maybe_unused]] hoststream::detail::Stream stream, Grid grid, const Body& body) {
#ifdef __CUDACC__
  if (on_cuda()) {
    run_body<<<grid.blocks, grid.threads, shared_bytes, stream>>>(body);
    return;
  }
#endif
  std::list<HostBlock> blocks;
  std::vector<std::jthread> threads;
  for (u32 index = 0; index < grid.size(); ++index) {
    const u32 rank = index % grid.threads;
    if (rank == 0) blocks.emplace_back(grid.threads);
    HostBlock& block = blocks.back();
    threads.emplace_back(body, Thread{index, rank, grid.threads, block.shared, &block});
  }
}

/// A stream of launches.
class Producers {
 public:
  Producers() {
#ifdef __CUDACC__
    if (on_cuda()) {
      streams_.resize(1);
      REQUIRE_CUDA(cudaStreamCreateWithFlags(streams_.data(), cudaStreamNonBlocking));
    }
#endif
  }
  Producers(const Producers&) = delete;
  Producers& operator=(const Producers&) = delete;
  ~Producers() {
    wait();
#ifdef __CUDACC__
    if (on_cuda()) cudaStreamDestroy(stream());
#endif
  }

  template <class Body>
  void launch(Grid grid, Body body) {
    on_cuda() ? launch_on(stream(), grid, body) : enqueue([=] { launch_on(nullptr, grid, body); });
  }

  /// Waits for the launches themselves, not for their records.
  void wait() {
#ifdef __CUDACC__
    if (on_cuda()) cudaStreamSynchronize(stream());
#endif
    if (last_.joinable()) last_.join();
  }

  template <class T>
  void drain(Channel<T>& channel) {
    if (!on_cuda()) wait();
    channel.drain(streams_);
  }
  template <class T>
  void close(Channel<T>& channel) {
    on_cuda() ? channel.close(streams_) : enqueue([&channel] { channel.close(); });
  }
  template <class T>
  Stats finish(Channel<T>& channel) {
    if (!on_cuda()) wait();
    return channel.finish(streams_);
  }

  template <class AnyFeed>
  void watch(AnyFeed& feed) {
    on_cuda() ? feed.watch(streams_)
              : enqueue([&feed] { feed.watch(hoststream::detail::Streams{}); });
  }

  /// One stream on the GPU, and none on the CPU.
  [[nodiscard]] const hoststream::detail::Streams& streams() const { return streams_; }
  [[nodiscard]] hoststream::detail::Stream stream() const { return streams_.front(); }

 private:
  template <class Work>
  void enqueue(Work work) {
    last_ = std::thread([before = std::move(last_), work]() mutable {
      if (before.joinable()) before.join();
      work();
    });
  }

  hoststream::detail::Streams streams_;
  std::thread last_;
};
