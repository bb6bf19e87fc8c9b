// The only device code that the library brings.
#include "tap/kernels.hpp"
#include "tap/sending.hpp"

namespace hoststream::detail::tap {
namespace {

/// The block, with the members that the functions of sending.hpp use.
struct WholeBlock {
  __device__ static u32 size() { return block_threads; }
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

}  // namespace

const void* small_buffer_kernel() { return reinterpret_cast<const void*>(hoststream_send_small); }
const void* large_buffer_kernel() { return reinterpret_cast<const void*>(hoststream_send_large); }

}  // namespace hoststream::detail::tap
