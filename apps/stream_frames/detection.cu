// A warp takes each cell. One bilinear fetch at the corner of four pixels gives their mean, which
// calms noise; fetches between the pixels of the earlier frame give motion to half a pixel.
#include <hoststream/error.hpp>
#include <string>

#include "stream_frames/detection.hpp"

namespace motion {
namespace {

constexpr int cell = 16;
constexpr int warp = 32;
constexpr int reach = 8;  ///< In half pixels, each way.
constexpr int span = 2 * reach + 1;

/// The places at which a cell is sampled.
struct Samples {
  __device__ explicit Samples(const Detection& at)
      : left(at.x + 1),
        top(at.y + 1),
        across((at.width + 1) / 2),
        count(across * ((at.height + 1) / 2)) {}

  __device__ float fetch(cudaTextureObject_t texture, int i, float dx = 0, float dy = 0) const {
    const int row = i / across;
    return 255 * tex2D<float>(texture, left + 2 * (i % across) - dx, top + 2 * row - dy);
  }

  int left;
  int top;
  int across;
  int count;
};

__device__ float shift_of(int index) { return 0.5F * (index - reach); }

/// The candidate that matches best; of equals, the shortest. Every lane gets it.
__device__ int best_shift(const Samples& samples, const float* now, cudaTextureObject_t before) {
  unsigned long long best = ~0ULL;
  for (int candidate = threadIdx.x; candidate < span * span; candidate += warp) {
    const float dx = shift_of(candidate % span);
    const float dy = shift_of(candidate / span);
    float cost = 0;
    for (int i = 0; i < samples.count; ++i)
      cost += fabsf(now[i] - samples.fetch(before, i, dx, dy));
    const auto length = static_cast<unsigned>(4 * (dx * dx + dy * dy));
    best = min(best, static_cast<unsigned long long>(__float2uint_rn(cost)) << 32 | length << 16 |
                         candidate);
  }
  for (int lanes = warp / 2; lanes != 0; lanes /= 2)
    best = min(best, __shfl_xor_sync(~0U, best, lanes));
  return static_cast<int>(best & 0xffff);
}

__global__ void detect(cudaTextureObject_t frame, cudaTextureObject_t before, std::uint64_t number,
                       int width, int height, float threshold, hoststream::Writer<Detection> out) {
  __shared__ float now[cell * cell / 4];
  const int x = blockIdx.x * cell;
  const int y = blockIdx.y * cell;
  Detection found{number, x, y, min(cell, width - x), min(cell, height - y), 0, 0, 0};
  const Samples samples(found);
  for (int i = threadIdx.x; i < samples.count; i += warp) {
    now[i] = samples.fetch(frame, i);
    found.change += fabsf(now[i] - samples.fetch(before, i));
  }
  for (int lanes = warp / 2; lanes != 0; lanes /= 2)
    found.change += __shfl_xor_sync(~0U, found.change, lanes);
  found.change /= samples.count;
  if (found.change < threshold) return;

  __syncwarp();
  const int best = best_shift(samples, now, before);
  found.dx = shift_of(best % span);
  found.dy = shift_of(best / span);
  if (threadIdx.x == 0) out.push(found);
}

}  // namespace

void launch_detector(const hoststream::frames::Frame& frame, hoststream::frames::Extent size,
                     float threshold, hoststream::Writer<Detection> out) {
  const dim3 cells((size.width + cell - 1) / cell, (size.height + cell - 1) / cell);
  detect<<<cells, warp>>>(frame.texture(), frame.texture(1), frame.number(), size.width,
                          size.height, threshold, out);
  if (const cudaError_t status = cudaGetLastError(); status != cudaSuccess) {
    throw hoststream::Error(
        std::string("cannot launch the detector: ") + cudaGetErrorString(status), status);
  }
}

}  // namespace motion
