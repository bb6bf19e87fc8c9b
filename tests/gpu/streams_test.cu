#include "support/samples.cuh"

/// From per_thread_stream.cu: pushes `each` items on its stream 0, and finishes on that stream.
Stats flood_and_finish_per_thread(Channel<Item>& channel, Grid grid, u32 each);

namespace {

__global__ void push_numbered(Writer<Item> out, u32* next, u32 each) {
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 i = 0; i < each; ++i) out.push(Item::make(me, next[me]++));
}

}  // namespace

TEST_SUITE_BEGIN("gpu-streams");

TEST_CASE("a graph captured in global mode beside live channels replays") {
  Rig<> busy({.capacity_bytes = 64 << 10}, Grid{2, 64});
  Rig<> rig({.capacity_bytes = 16 << 10}, Grid{4, 100});
  cudaFuncAttributes loaded{};
  REQUIRE_CUDA(cudaFuncGetAttributes(&loaded, push_numbered));
  u32* next = mapped<u32>(rig.grid.size());
  busy.ledger.listen_to(busy.channel);
  rig.ledger.listen_to(rig.channel);
  busy.flood();
  busy.producers.close(busy.channel);

  cudaStream_t stream = rig.producers.stream();
  cudaGraph_t graph = nullptr;
  REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  push_numbered<<<4, 100, 0, stream>>>(rig.channel.writer(), next, 5);
  const u64 before = busy.channel.stats().delivered;
  CHECK(eventually([&] { return busy.channel.stats().delivered > before + 500'000; }));
  CHECK(Channel<Item>(under_test({.capacity_bytes = 3 << 20})).finish() == Stats{});
  CHECK_SAYS(thrown<std::logic_error>([&] { rig.channel.drain(stream); }), "graph capture");
  CHECK_THROWS_AS(rig.channel.close(stream), std::logic_error);
  REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
  busy.channel.request_stop();
  busy.finish();
  busy.ledger.check_gapless();

  cudaGraphExec_t replay = nullptr;
  REQUIRE_CUDA(cudaGraphInstantiate(&replay, graph, 0));
  for (int i = 0; i < 20; ++i) REQUIRE_CUDA(cudaGraphLaunch(replay, stream));
  rig.finish();
  rig.ledger.check_complete(100);
  cudaGraphExecDestroy(replay);
  cudaGraphDestroy(graph);
}

TEST_CASE("stream 0 is the per-thread stream where the caller was compiled so") {
  Rig<> rig({.capacity_bytes = 16 << 10});
  rig.ledger.listen_to(rig.channel);
  // Waiting on the legacy stream instead would wait for this kernel too, for ever.
  Rig<> endless({}, Grid{});
  endless.ledger.listen_to(endless.channel);
  cudaStream_t blocking = nullptr;
  REQUIRE_CUDA(cudaStreamCreate(&blocking));
  Channel<Item> warm_up(under_test());
  flood_and_finish_per_thread(warm_up, Grid{}, 0);
  run_body<<<1, 1, 0, blocking>>>(Flood<>{endless.channel.writer(), endless.answers});

  flood_and_finish_per_thread(rig.channel, rig.grid, 20);
  rig.ledger.check_complete(20);
  endless.channel.request_stop();
  endless.channel.finish(blocking);
  cudaStreamDestroy(blocking);
}

TEST_CASE("the default stream may carry the kernel, and other traffic beside it") {
  Rig<> rig({.capacity_bytes = 16 << 10});
  rig.ledger.listen_to(rig.channel);
  u32* on_device = nullptr;
  REQUIRE_CUDA(cudaMalloc(&on_device, 4096));
  std::vector<u32> on_host(1024);
  REQUIRE_CUDA(cudaMemset(on_device, 0, 4096));
  for (u32 round = 0; round < 5; ++round) {
    run_body<<<rig.grid.blocks, rig.grid.threads>>>(
        Flood<>{rig.channel.writer(), rig.answers, 10, Path::plain, 10 * round});
    REQUIRE_CUDA(cudaMemsetAsync(on_device, 0, 4096));
    // In batch mode, a blocking copy behind the kernel is a reported stall: see the hazards.
    if (in_batch_mode()) rig.channel.drain(0);
    REQUIRE_CUDA(cudaMemcpy(on_device, on_host.data(), 4096, cudaMemcpyHostToDevice));
    REQUIRE_CUDA(cudaMemcpy(on_host.data(), on_device, 4096, cudaMemcpyDeviceToHost));
  }
  rig.channel.finish(0);
  rig.ledger.check_complete(50);
  cudaFree(on_device);
}

TEST_CASE("a stream may be destroyed after close") {
  Rig<> rig({.capacity_bytes = 16 << 10});
  cudaStream_t stream = nullptr;
  REQUIRE_CUDA(cudaStreamCreate(&stream));
  run_body<<<rig.grid.blocks, rig.grid.threads, 0, stream>>>(
      Flood<>{rig.channel.writer(), rig.answers, 20});
  rig.channel.close(stream);
  REQUIRE_CUDA(cudaStreamDestroy(stream));
  CHECK_SAYS(thrown<std::logic_error>([&] { rig.channel.close(0); }), "without this stream");
  rig.receive_all();
  rig.channel.finish();
  rig.ledger.check_complete(20);
}

TEST_CASE("a failed launch is reported by drain and by finish") {
  Rig<> rig;
  rig.ledger.listen_to(rig.channel);
  const auto launch_badly = [&] { push_numbered<<<1, 5000>>>(rig.channel.writer(), nullptr, 0); };
  launch_badly();
  CHECK_SAYS(thrown<hoststream::Error>([&] { rig.channel.drain(0); }), "launch");
  rig.flood(3);
  rig.producers.drain(rig.channel);
  launch_badly();
  CHECK_SAYS(thrown<hoststream::Error>([&] { rig.finish(); }), "launch");
  rig.ledger.check_complete(3);
  CHECK(cudaGetLastError() == cudaSuccess);
}

TEST_SUITE_END();
