// The only device code that the library brings.
#include "tap/kernels.hpp"
#include "tap/tree_sending.hpp"

namespace hoststream::detail::tap {
namespace {

/// The block, with the members that the functions of sending.hpp use.
template <u32 Threads = block_threads>
struct WholeBlock {
  __device__ static u32 size() { return Threads; }
  __device__ static u32 rank() { return threadIdx.x; }
  __device__ static bool leads() { return rank() == 0; }
  __device__ static void sync() { __syncthreads(); }
  template <class Value>
  __device__ static Value from_leader(Value value) {
    sync();
    return static_cast<Value>(from_block_leader(leads(), value));
  }
};

__global__ void __launch_bounds__(block_threads)
    hoststream_send_small(const __grid_constant__ Sending sending) {
  send_small(sending, WholeBlock{});
}

__global__ void __launch_bounds__(block_threads)
    hoststream_send_large(const __grid_constant__ Sending sending) {
  if (blockIdx.x == 0) {
    send_large(sending, WholeBlock{});
  } else {
    help(sending.rings, WholeBlock{});
  }
}

__global__ void hoststream_send_nothing() {}

template <u32 TableQuads>
__global__ void __launch_bounds__(tree_threads, tree_blocks_per_multiprocessor)
    hoststream_send_tree(const __grid_constant__ TreeSendingOf<TableQuads> sending) {
  __shared__ Moments slots[tree_threads];  // NOLINT(bugprone-dynamic-static-initializers): none
  if (blockIdx.x == 0) {
    send_tree(sending, WholeBlock<tree_threads>{}, slots);
  } else {
    help_with_trees(sending.rings, WholeBlock<tree_threads>{}, slots);
  }
}

}  // namespace

const void* tree_kernel(unsigned table_quads) {
  if (table_quads <= short_table_quads)
    return reinterpret_cast<const void*>(hoststream_send_tree<short_table_quads>);
#if CUDART_VERSION >= 12010
  return reinterpret_cast<const void*>(hoststream_send_tree<long_table_quads>);
#else
  return nullptr;
#endif
}

const void* small_buffer_kernel() { return reinterpret_cast<const void*>(hoststream_send_small); }
const void* large_buffer_kernel() { return reinterpret_cast<const void*>(hoststream_send_large); }
const void* empty_kernel() { return reinterpret_cast<const void*>(hoststream_send_nothing); }

}  // namespace hoststream::detail::tap
