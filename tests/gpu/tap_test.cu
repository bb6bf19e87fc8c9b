// A tap in graphs, and beside the CUDA calls that hold its copies up.
#include "tap/support.cuh"

cudaError_t run_cold_kernel(cudaStream_t stream);

namespace taps {
namespace {

__global__ void trap_soon() {
  for (int i = 0; i < 20; ++i) __nanosleep(1'000'000);
  __trap();
}

template <class Work>
cudaGraphExec_t captured(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
  REQUIRE_CUDA(cudaGraphInstantiate(&runnable, graph));
  cudaGraphDestroy(graph);
  return runnable;
}

}  // namespace

TEST_SUITE_BEGIN("gpu-tap");

TEST_CASE("each launch of a graph sends again, and none does after the tap is gone") {
  Pattern::get();
  const Producers lane;
  cudaGraphExec_t graph = nullptr;
  {
    Tap tap({.capacity_bytes = 4 * MiB});
    u32 right = 0;
    tap.subscribe([&](const Buffer& buffer) {
      right += is_whole(buffer) && Part::of(buffer).index == right % 2 ? 1 : 0;
    });
    graph = captured(lane.stream(), [&] {
      Part{1, 16 * KiB, 0}.send(tap, lane.stream());
      Part{0, 3 * MiB, 1}.send(tap, lane.stream());
    });
    for (int i = 0; i < 50; ++i) REQUIRE_CUDA(cudaGraphLaunch(graph, lane.stream()));
    CHECK(tap.finish(lane.stream()).delivered == 100);
    CHECK(right == 100);
  }
  Arrivals arrivals;
  Tap next({.capacity_bytes = 4 * MiB});
  arrivals.subscribe_to(next);
  for (u32 index = 0; index < 10; ++index) {
    REQUIRE_CUDA(cudaGraphLaunch(graph, lane.stream()));
    Part{2, MiB, index}.send(next, lane.stream());
  }
  next.finish(lane.stream());
  arrivals.expect(10);
  cudaGraphExecDestroy(graph);
}

TEST_CASE("each launch of a graph summarizes anew, also more than 2^32 elements and many arrays") {
  constexpr u64 count = (u64{1} << 32) + 5;
  std::uint8_t* bytes = nullptr;
  REQUIRE_CUDA(cudaMalloc(&bytes, count));
  std::vector<hoststream::Elements> arrays(500, {bytes + 3, 70'000});
  arrays.emplace_back(bytes, count);
  const Producers lane;
  Tap tap({.capacity_bytes = MiB});
  double due = 0;
  tap.subscribe([&](const Buffer& buffer) {
    const hoststream::Summary all = buffer.summary(500);
    const bool right = all.count == count && all.min == due && all.mean == due && all.rms == due;
    due += right && buffer.summary(499).max == due ? 1 : 0;
  });
  const auto graph = captured(lane.stream(), [&] { tap.summarize(lane.stream(), arrays); });
  for (int value = 0; value < 5; ++value) {
    REQUIRE_CUDA(cudaMemsetAsync(bytes, value, count, lane.stream()));
    REQUIRE_CUDA(cudaGraphLaunch(graph, lane.stream()));
  }
  tap.finish(lane.stream());
  CHECK(due == 5);
  cudaGraphExecDestroy(graph);
  cudaFree(bytes);
}

TEST_CASE("a send can be captured on a stream that synchronizes with the default one") {
  Pattern::get();
  cudaStream_t stream = nullptr;
  REQUIRE_CUDA(cudaStreamCreate(&stream));
  Arrivals arrivals;
  Tap tap;
  arrivals.subscribe_to(tap);
  const auto graph = captured(stream, [&] { Part{0, MiB}.send(tap, stream); });
  REQUIRE_CUDA(cudaGraphLaunch(graph, stream));
  tap.finish(stream);
  arrivals.expect(1);
  cudaGraphExecDestroy(graph);
  cudaStreamDestroy(stream);
}

TEST_CASE("a graph sends memory that it allocates itself") {
  const Producers lane;
  Tap tap;
  const auto graph = captured(lane.stream(), [&] {
    void* memory = nullptr;
    REQUIRE_CUDA(cudaMallocAsync(&memory, MiB, lane.stream()));
    REQUIRE_CUDA(cudaMemsetAsync(memory, 7, MiB, lane.stream()));
    tap.send(lane.stream(), memory, MiB);
    REQUIRE_CUDA(cudaFreeAsync(memory, lane.stream()));
  });
  REQUIRE_CUDA(cudaGraphLaunch(graph, lane.stream()));
  CHECK(std::ranges::count((*tap.receive(10s).begin()).bytes(), std::byte{7}) == MiB);
  tap.finish(lane.stream());
  cudaGraphExecDestroy(graph);
}

TEST_CASE("calls that wait for every kernel return although a tap's ring is full") {
  if (!in_own_process({"CUDA_MODULE_LOADING=LAZY"})) return;
  const Producers lane;
  const Producers side;
  void* memory = nullptr;
  REQUIRE_CUDA(cudaMalloc(&memory, MiB));
  Arrivals arrivals;
  Tap tap({.capacity_bytes = 4 * MiB});
  tap.subscribe([&](const Buffer& buffer) {
    std::this_thread::sleep_for(1ms);
    arrivals.add(buffer);
  });
  const std::vector<std::function<cudaError_t()>> calls{
      [&] { return cudaFree(memory); }, [&] { return run_cold_kernel(side.stream()); },
      cudaDeviceSynchronize};
  u32 sent = 0;
  for (const auto& call : calls) {
    for (int i = 0; i < 60; ++i) Part{0, i % 4 == 0 ? KiB : MiB, sent++}.send(tap, lane.stream());
    REQUIRE_CUDA(call());
  }
  tap.finish(lane.stream());
  arrivals.expect(sent);
}

TEST_CASE("a tap works where launches block") {
  if (!in_own_process({"CUDA_LAUNCH_BLOCKING=1"})) return;
  Arrivals arrivals;
  Tap tap({.capacity_bytes = 2 * MiB});
  arrivals.subscribe_to(tap);
  send_a_mix(tap, 1, 60, MiB);
  arrivals.expect(60);
}

TEST_CASE("ordinary host memory is refused before a kernel can fault on it") {
  Tap tap;
  const int on_host = 0;
  CHECK_SAYS(thrown<std::invalid_argument>([&] { tap.send(nullptr, &on_host, sizeof on_host); }),
             "ordinary host memory");
  CHECK(tap.finish(0).delivered == 0);
}

TEST_CASE("registered host memory is sent") {
  std::vector<int> values(1000, 7);
  REQUIRE(cudaHostRegister(values.data(), 1000 * sizeof(int), cudaHostRegisterMapped) ==
          cudaSuccess);
  Tap tap;
  tap.send(nullptr, &values[999], sizeof(int));
  const auto lease = tap.receive();
  CHECK(std::ranges::equal((*lease.begin()).bytes(), std::as_bytes(std::span(values).last(1))));
  CHECK(cudaHostUnregister(values.data()) == cudaSuccess);
}

TEST_CASE("what a tap has sent before a trap arrives") {
  if (!in_own_process()) return;
  const Producers lane;
  Arrivals arrivals;
  Tap tap;
  arrivals.subscribe_to(tap);
  for (u32 index = 0; index < 10; ++index) Part{0, KiB, index}.send(tap, lane.stream());
  trap_soon<<<1, 1, 0, lane.stream()>>>();
  CHECK_SAYS(thrown<hoststream::Error>([&] { tap.finish(lane.stream()); }),
             "cudaErrorLaunchFailure");
  arrivals.expect(10);
}

TEST_SUITE_END();

}  // namespace taps
