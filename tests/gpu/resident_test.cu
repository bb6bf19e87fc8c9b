// CUDA calls beside a kernel that stays: under a Resident they return, and without one they are
// reported.
#include <cooperative_groups.h>

#include <functional>
#include <hoststream/launch.cuh>

#include "support/captured_stderr.hpp"
#include "support/slices.cuh"
#include "support/stall_log.hpp"

cudaError_t run_cold_kernel(cudaStream_t stream);

namespace {

__global__ void use_a_deep_stack(int index, int* sink) {
  volatile int local[512];
  for (int i = 0; i < 512; ++i) local[i] = i * index;
  *sink = local[index];
}

__global__ void use_printf(int value) { printf("%.0d", value); }

__global__ void use_the_heap(int* sink) {
  void* memory = malloc(64);
  *sink = memory != nullptr ? 1 : 0;
  free(memory);
}

__global__ void wait_for_a_stop(Writer<Item> out) {
  out.push(Item::make(0, 0));
  while (!out.stop_requested()) __nanosleep(1000);
}

__global__ void count_as_a_grid(Writer<Item> out, Counter slices, Counter turns) {
  const auto grid = cooperative_groups::this_grid();
  if (grid.thread_rank() == 0) slices.raise();
  while (!out.stop_requested(grid)) {
    if (grid.thread_rank() == 0) turns.raise();
  }
}

__global__ void set_slowly(int* value) {
  for (int i = 0; i < 50; ++i) __nanosleep(1'000'000);
  *value = 7;
}

__global__ void push_value(Writer<int> out, const int* value) { out.push(*value); }

}  // namespace

TEST_SUITE_BEGIN("gpu-resident");

TEST_CASE("calls that wait for every kernel return beside a Resident, which goes on answering") {
  if (!in_own_process({"CUDA_MODULE_LOADING=LAZY"})) return;
  SlicedRelay relay;
  const Producers beside;
  cudaStream_t side = beside.stream();
  int* sink = mapped<int>();
  const auto launched = [&] { return cudaStreamSynchronize(side); };
  const auto make_and_free = [](auto make, auto free) {
    void* memory = nullptr;
    make(&memory, 1 << 20);
    return free(memory);
  };
  // The limit comes first, since CUDA refuses some limits once a kernel has used them.
  const std::vector<std::pair<std::string, std::function<cudaError_t()>>> calls{
      {"cudaDeviceSetLimit", [] { return cudaDeviceSetLimit(cudaLimitMallocHeapSize, 16 << 20); }},
      {"cudaFree",
       [&] { return make_and_free([](void** p, int n) { cudaMalloc(p, n); }, cudaFree); }},
      {"cudaFreeHost",
       [&] { return make_and_free([](void** p, int n) { cudaMallocHost(p, n); }, cudaFreeHost); }},
      {"cudaDeviceSynchronize", cudaDeviceSynchronize},
      {"a first launch", [&] { return run_cold_kernel(side); }},
      {"a deep stack", [&] { return use_a_deep_stack<<<1, 1, 0, side>>>(3, sink), launched(); }},
      {"printf", [&] { return use_printf<<<1, 1, 0, side>>>(0), launched(); }},
      {"malloc", [&] { return use_the_heap<<<1, 1, 0, side>>>(sink), launched(); }},
      {"many streams", [] { return std::vector<Producers>(70), cudaGetLastError(); }},
      {"trim_cache",
       [] { return Channel<Item>(under_test()), hoststream::trim_cache(), cudaSuccess; }}};

  relay.ledger.listen_to(relay.channel);
  relay.start();
  for (const auto& call : calls) {
    INFO(call.first);
    relay.write(1000);
    REQUIRE_CUDA(call.second());
    relay.ask();
  }
  relay.check_answered();
}

TEST_CASE("a graph is captured in global mode beside a Resident") {
  SlicedRelay relay;
  const Producers beside;
  relay.ledger.listen_to(relay.channel);
  relay.start();
  cudaGraph_t graph = nullptr;
  REQUIRE_CUDA(cudaStreamBeginCapture(beside.stream(), cudaStreamCaptureModeGlobal));
  use_printf<<<1, 1, 0, beside.stream()>>>(0);
  CHECK(relay.slices.eventually_rises_by(100));
  relay.ask();
  REQUIRE_CUDA(cudaStreamEndCapture(beside.stream(), &graph));
  cudaGraphDestroy(graph);
  relay.check_answered();
}

TEST_CASE("the launch function runs once, and a cooperative grid works in every slice") {
  Channel<Item> channel(under_test());
  Writer<Item> out = channel.writer();
  Counter slices;
  Counter turns;
  int calls = 0;
  const Resident resident(channel, [&](cudaStream_t stream) {
    ++calls;
    void* arguments[] = {&out, &slices, &turns};
    cudaLaunchCooperativeKernel(count_as_a_grid, 4, 64, arguments, 0, stream);
  });
  CHECK(slices.eventually_rises_by(10));
  CHECK(turns.eventually_rises_by(1000));
  channel.request_stop();
  CHECK(channel.finish() == Stats{});
  CHECK(calls == 1);
}

TEST_CASE("the first slice follows the work that is queued on the default stream") {
  hoststream::preload(set_slowly, push_value);
  int* value = mapped<int>();
  Channel<int> channel(under_test());
  set_slowly<<<1, 1>>>(value);
  const Resident resident(channel, [&](cudaStream_t stream) {
    push_value<<<1, 1, 0, stream>>>(channel.writer(), value);
  });
  const auto lease = channel.receive();
  REQUIRE(lease);
  CHECK(*lease.begin() == 7);
}

TEST_CASE("a launch that fails, or goes to another stream, fails the channel") {
  Channel<Item> channel(under_test());
  const auto failure_of = [&](auto launch) {
    const Resident resident(channel, launch);
    return thrown<std::exception>([&] { channel.finish(); });
  };
  const Producers other;
  const Writer<Item> out = channel.writer();
  SUBCASE("too many threads") {
    CHECK_SAYS(failure_of([&](cudaStream_t to) { wait_for_a_stop<<<1, 2000, 0, to>>>(out); }),
               "launch");
  }
  SUBCASE("another stream") {
    CHECK_SAYS(failure_of([&](cudaStream_t) { wait_for_a_stop<<<1, 1, 0, other.stream()>>>(out); }),
               "put no kernel on the stream");
  }
  SUBCASE("it waits for its stream") {
    CHECK_SAYS(failure_of([&](cudaStream_t to) {
                 wait_for_a_stop<<<1, 1, 0, to>>>(out);
                 cudaStreamSynchronize(to);
               }),
               "must not wait for it");
  }
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_CASE("a preloaded kernel with a deep stack runs beside a kernel that never leaves") {
  if (!in_own_process()) return;
  hoststream::preload(use_a_deep_stack);
  int* sink = mapped<int>();
  const Producers beside;
  Rig<> rig({}, Grid{});
  rig.ledger.listen_to(rig.channel);
  wait_for_a_stop<<<1, 1, 0, rig.producers.stream()>>>(rig.channel.writer());
  REQUIRE(eventually([&] { return rig.channel.stats().delivered == 1; }));
  use_a_deep_stack<<<1, 1, 0, beside.stream()>>>(3, sink);
  REQUIRE_CUDA(cudaStreamSynchronize(beside.stream()));
  CHECK(*sink == 9);
  rig.channel.request_stop();
  rig.finish();
}

TEST_CASE("cudaFree beside a kernel that never leaves is reported on stderr, and not to on_stall") {
  void* memory = nullptr;
  REQUIRE_CUDA(cudaMalloc(&memory, 1 << 20));
  StallLog log;
  Rig<> rig(log.watch({}, StallLog::cancel), Grid{});
  rig.ledger.listen_to(rig.channel);
  wait_for_a_stop<<<1, 1, 0, rig.producers.stream()>>>(rig.channel.writer());
  REQUIRE(eventually([&] { return rig.channel.stats().delivered == 1; }));
  {
    const CapturedStderr captured;
    const std::jthread freeing([&] { cudaFree(memory); });
    CHECK(eventually([&] { return captured.text().find("Resident") != std::string::npos; }));
    rig.channel.request_stop();
  }
  CHECK_FALSE(rig.finish().cancelled);
  CHECK(log.count == 0);
}

TEST_SUITE_END();
