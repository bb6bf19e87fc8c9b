// Runs one kernel body on either backend, so that a program is written once.
//
// A body has a type `Shared`, of which each block gets one, and is called as
// `body(block, worker, shared)`. On the CPU backend, a block is one thread.
#pragma once

#include <algorithm>
#include <cstring>
#include <future>
#include <hoststream/channel.hpp>
#include <hoststream/resident.hpp>
#include <memory>
#include <thread>
#include <vector>

#ifdef __CUDACC__
#include <hoststream/launch.cuh>
#endif

namespace app {

using u32 = unsigned;
using u64 = unsigned long long;

struct Worker {
  u32 index;
  u32 count;
};

struct Grid {
  u32 blocks;
  u32 threads;
  [[nodiscard]] u32 size() const { return blocks * threads; }
};

/// Scrambles two numbers into one, for checksums and test data.
HOSTSTREAM_HOST_DEVICE inline u32 mix(u32 a, u32 b) {
  const u32 x = a * 0x9e3779b1U + b;
  return (x ^ x >> 15) * 0x2c1b3c6dU;
}

#ifdef __CUDACC__
inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw hoststream::Error(std::string("CUDA failed: ") + cudaGetErrorString(status), status);
}

/// A one-dimensional thread block, as far as the library needs one.
struct ThisBlock {
  __device__ static dim3 group_dim() { return blockDim; }
  __device__ static u32 size() { return blockDim.x; }
  __device__ static u32 thread_rank() { return threadIdx.x; }
  __device__ static void sync() { __syncthreads(); }
};

/// A body may ask for few enough registers that this many blocks fit on a multiprocessor.
template <class Body>
inline constexpr int blocks_to_fit = 0;
template <class Body>
  requires requires { Body::blocks_to_fit; }
inline constexpr int blocks_to_fit<Body> = Body::blocks_to_fit;

template <class Body>
__global__ void __launch_bounds__(256, blocks_to_fit<Body>) run_body(Body body) {
  __shared__ typename Body::Shared shared;
  const Worker worker{blockIdx.x * blockDim.x + threadIdx.x, gridDim.x * blockDim.x};
  body(ThisBlock{}, worker, shared);
}
#endif

/// One stream of launches.
class Launcher {
 public:
  explicit Launcher(hoststream::Backend backend) : on_gpu_(backend == hoststream::Backend::cuda) {
#ifdef __CUDACC__
    if (on_gpu_) {
      cudaStream_t stream = nullptr;
      check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
      streams_.push_back(stream);
    }
#endif
  }
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;
#ifdef __CUDACC__
  ~Launcher() {
    for (cudaStream_t stream : streams_) cudaStreamDestroy(stream);
  }
#endif

  [[nodiscard]] bool on_gpu() const { return on_gpu_; }

  /// A grid that is all resident, with up to `blocks_each` blocks a multiprocessor; on the CPU, a
  /// thread for each partition. It loads the kernel.
  template <class Body>
  [[nodiscard]] Grid grid_for([[maybe_unused]] int blocks_each, int partitions) const {
#ifdef __CUDACC__
    if (on_gpu_) {
      const int blocks = hoststream::resident_blocks(
          run_body<Body>, 256,
          {.free_multiprocessors = 0, .blocks_per_multiprocessor = blocks_each});
      return {static_cast<u32>(blocks), 256};
    }
#endif
    return {static_cast<u32>(partitions), 1};
  }

  template <class Body>
  void launch(Grid grid, const Body& body) {
    threads_.clear();
    threads_ = start(on_gpu_ ? streams_.front() : nullptr, grid, body);
  }

  /// Host threads hold up no CUDA call, and starting them again costs far more than a launch does.
  [[nodiscard]] hoststream::SliceOptions slices() const {
    return on_gpu_ ? hoststream::SliceOptions{}
                   : hoststream::SliceOptions{std::chrono::milliseconds(50)};
  }

  /// Launches on another stream, as a Resident asks for. Without one, the body runs on host
  /// threads, which are joined when the result is destroyed.
  template <class Body>
  static std::vector<std::jthread> start([[maybe_unused]] CUstream_st* stream, Grid grid,
                                         const Body& body) {
    std::vector<std::jthread> threads;
#ifdef __CUDACC__
    if (stream != nullptr) {
      run_body<<<grid.blocks, grid.threads, 0, stream>>>(body);
      check(cudaGetLastError());
      return threads;
    }
#endif
    // They start together, as resident blocks do. Otherwise a slice could be over before the last
    // thread exists, every time. They are let go when `gate` is destroyed.
    std::promise<void> gate;
    const std::shared_future<void> opened = gate.get_future();
    for (u32 index = 0; index < grid.size(); ++index) {
      threads.emplace_back([body, opened, worker = Worker{index, grid.size()}] {
        opened.wait();
        typename Body::Shared shared;
        body(hoststream::SingleThread{}, worker, shared);
      });
    }
    return threads;
  }

  void wait() {
#ifdef __CUDACC__
    if (on_gpu_) check(cudaStreamSynchronize(streams_.front()));
#endif
    threads_.clear();
  }

  /// What to pass to drain, close or finish. Host threads have no stream, so it joins them.
  const std::vector<CUstream_st*>& streams() {
    threads_.clear();
    return streams_;
  }

  /// Memory that bodies can use. Letting go of it waits for every kernel.
  template <class T>
  [[nodiscard]] std::shared_ptr<T[]> allocate(std::size_t count) const {
#ifdef __CUDACC__
    if (on_gpu_) {
      T* memory = nullptr;
      check(cudaMalloc(&memory, count * sizeof(T)));
      return {memory, cudaFree};
    }
#endif
    return std::shared_ptr<T[]>(new T[count]);
  }

  /// Copies to or from that memory, once the launches so far have ended.
  void copy(void* to, const void* from, std::size_t bytes) {
    wait();
#ifdef __CUDACC__
    if (on_gpu_) {
      check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams_.front()));
      wait();
      return;
    }
#endif
    std::memcpy(to, from, bytes);
  }

 private:
  bool on_gpu_;
  std::vector<CUstream_st*> streams_;
  std::vector<std::jthread> threads_;
};

}  // namespace app
