// Helpers for launching beside a kernel that stays resident. Needs the CUDA Toolkit.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cstddef>
#include <hoststream/device.hpp>
#include <hoststream/error.hpp>
#include <stdexcept>
#include <string>

namespace hoststream {

namespace detail {
inline void check_launch_helper(cudaError_t status, const char* helper) {
  if (status == cudaSuccess) return;
  cudaGetLastError();
  describe_device();  // If there is no GPU, this explains it better.
  throw Error(std::string("hoststream: ") + helper + " failed: " + cudaGetErrorString(status),
              status);
}
}  // namespace detail

/// Loads kernels now. CUDA loads a kernel at its first launch, and that waits until every running
/// kernel has ended, so preload all that you will launch beside a resident one.
template <class... Kernels>
void preload(Kernels*... kernels) {
  cudaFuncAttributes attributes{};
  (detail::check_launch_helper(cudaFuncGetAttributes(&attributes, kernels), "preload"), ...);
}

struct ResidentOptions {
  /// Multiprocessors left for other work. Device-to-device copies and memsets need one too.
  int free_multiprocessors = 1;
  /// Blocks for each of the others, if that many fit. With more than one, CUDA spreads the blocks
  /// over all multiprocessors. Copies and memsets still find room, but another kernel may not.
  int blocks_per_multiprocessor = 1;
  /// The launch's dynamic shared memory.
  std::size_t shared_bytes = 0;
};

/// How many blocks of `kernel` to launch on the current device so that all of them run at once and
/// leave room for other work. It also preloads the kernel.
template <class Kernel>
int resident_blocks(Kernel* kernel, int block_threads, const ResidentOptions& options = {}) {
  const auto check = [](cudaError_t status) {
    detail::check_launch_helper(status, "resident_blocks");
  };
  const auto require = [](const char* name, int value, int low, int high) {
    if (value >= low && value <= high) return;
    throw std::invalid_argument(std::string("hoststream: ") + name + " is " +
                                std::to_string(value) + "; allowed: " + std::to_string(low) +
                                " to " + std::to_string(high));
  };
  int device = 0;
  int multiprocessors = 0;
  cudaFuncAttributes attributes{};
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, device));
  check(cudaFuncGetAttributes(&attributes, kernel));
  require("block_threads", block_threads, 1, attributes.maxThreadsPerBlock);
  require("free_multiprocessors", options.free_multiprocessors, 0, multiprocessors - 1);
  require("blocks_per_multiprocessor", options.blocks_per_multiprocessor, 1, 1024);

  int fitting = 0;
  check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fitting, kernel, block_threads,
                                                      options.shared_bytes));
  if (fitting == 0) {
    throw std::invalid_argument("hoststream: no multiprocessor has room for a block with " +
                                std::to_string(options.shared_bytes) + " shared_bytes");
  }
  return (multiprocessors - options.free_multiprocessors) *
         std::min(fitting, options.blocks_per_multiprocessor);
}

}  // namespace hoststream
