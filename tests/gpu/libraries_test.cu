// Pushes from code that takes no writer: the algorithms of CUB and Thrust, and global variables.
#include <thrust/copy.h>
#include <thrust/device_vector.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

#include <cub/device/device_select.cuh>
#include <hoststream/push_iterator.cuh>

#include "support/samples.cuh"

namespace {

struct IsWanted {
  __device__ bool operator()(u32 value) const { return value % 7 == 0; }
};

struct TimesSeven {
  __device__ u32 operator()(u32 value) const { return value * 7; }
};

__device__ Writer<u32> in_device_memory;
__constant__ Writer<u32> in_constant_memory;

/// Each thread pushes its number, and once more when it has been asked to stop.
template <bool Constant>
__global__ void push_globally() {
  const Writer<u32>& out = Constant ? in_constant_memory : in_device_memory;
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  out.push(me);
  __syncthreads();
  while (!out.stop_requested()) {
  }
  if (out.stop_requested()) out.push_relaxed(me);
}

}  // namespace

TEST_SUITE_BEGIN("gpu-libraries");

TEST_CASE("an algorithm pushes each value that it assigns through a push_iterator") {
  constexpr u32 wanted = 300'000;
  thrust::device_vector<u32> values(7 * wanted);
  thrust::sequence(values.begin(), values.end());
  std::vector<u32> got;
  // Thrust calls cudaFree, which holds up the copies of batch mode, so that ring must not fill.
  Channel<u32> channel(under_test({.capacity_bytes = in_batch_mode() ? 4U << 20U : 64U << 10U}));
  channel.subscribe([&](u32 value) { got.push_back(value); });
  const auto out = hoststream::push_iterator(channel.writer());

  SUBCASE("cub::DeviceSelect::If") {
    thrust::device_vector<u32> selected(1);
    std::size_t bytes = 0;
    const auto select = [&](void* scratch) {
      return cub::DeviceSelect::If(scratch, bytes, values.data().get(), out, selected.data().get(),
                                   7 * wanted, IsWanted{});
    };
    REQUIRE(select(nullptr) == cudaSuccess);
    thrust::device_vector<char> scratch(bytes);
    REQUIRE(select(scratch.data().get()) == cudaSuccess);
    CHECK(selected[0] == wanted);
  }
  SUBCASE("thrust::copy_if") {
    CHECK(thrust::copy_if(values.begin(), values.end(), out, IsWanted{}) - out == wanted);
  }
  SUBCASE("thrust::transform") {
    thrust::transform(values.begin(), values.begin() + wanted, out, TimesSeven{});
  }

  CHECK(channel.finish(0) == Stats{.delivered = wanted});
  std::ranges::sort(got);
  u32 next = 0;
  CHECK(std::ranges::all_of(got, [&](u32 value) { return value == 7 * next++; }));
}

TEST_CASE("a writer in a global variable pushes, and learns of a stop") {
  constexpr Grid grid{4, 96};
  for (const bool constant : {false, true}) {
    CAPTURE(constant);
    std::vector<int> seen(grid.size());
    Channel<u32> channel(under_test());
    channel.subscribe([&](u32 thread) { ++seen.at(thread); });
    const Writer<u32> out = channel.writer();
    REQUIRE(cudaMemcpyToSymbol(in_device_memory, &out, sizeof out) == cudaSuccess);
    REQUIRE(cudaMemcpyToSymbol(in_constant_memory, &out, sizeof out) == cudaSuccess);
    (constant ? push_globally<true> : push_globally<false>)<<<grid.blocks, grid.threads>>>();
    REQUIRE(eventually([&] { return channel.stats().delivered == grid.size(); }));
    channel.request_stop();
    CHECK(channel.finish(0) == Stats{.delivered = 2 * grid.size()});
    CHECK(std::ranges::count(seen, 2) == grid.size());
  }
}

TEST_SUITE_END();
