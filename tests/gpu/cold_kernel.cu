// A kernel in a module of its own, which nothing loads before a test asks for it.
#include <hoststream/launch.cuh>

namespace {
__global__ void cold() {}
}  // namespace

void preload_cold_kernel() { hoststream::preload(cold); }

cudaError_t run_cold_kernel(cudaStream_t stream) {
  cold<<<1, 1, 0, stream>>>();
  return cudaStreamSynchronize(stream);
}
