// A block for each tile, which stages its hits. Programs launch such kernels with 1,024 threads.
#include <cooperative_groups.h>

#include <hoststream/writer.cuh>

struct Hit {
  unsigned index;
  unsigned value;
};

extern "C" __global__ void map(const uint4* input, uint4* output, unsigned limit,
                               hoststream::Writer<Hit> out) {
  __shared__ hoststream::Stage<Hit> stage;
  hoststream::BufferedWriter buffered(cooperative_groups::this_thread_block(), out, stage);
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  uint4 values = input[i];
  output[i] = {values.x + 1, values.y + 1, values.z + 1, values.w + 1};
  if (min(min(values.x, values.y), min(values.z, values.w)) >= limit) return;
#pragma unroll 1
  for (unsigned k = 0; k < 4; ++k) {
    if (values.x < limit) buffered.push({4 * i + k, values.x});
    values = {values.y, values.z, values.w, 0};
  }
}
