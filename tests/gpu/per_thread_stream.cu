// Compiled with --default-stream per-thread, unlike the library and the other tests.
#include "support/samples.cuh"

namespace {
__global__ void flood(Writer<Item> out, u32 each) {
  for (u32 i = 0; i < each; ++i) out.push(Item::make(blockIdx.x * blockDim.x + threadIdx.x, i));
}
}  // namespace

Stats flood_and_finish_per_thread(Channel<Item>& channel, Grid grid, u32 each) {
  flood<<<grid.blocks, grid.threads>>>(channel.writer(), each);
  return channel.finish(0);
}
