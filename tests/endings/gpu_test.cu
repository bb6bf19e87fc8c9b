// Endings beside the things that only a GPU has: streams, graph captures, faults and resets.
#include <hoststream/launch.cuh>

#include "endings/scope.cuh"

namespace endings {
namespace {

struct PushAndTrap {
  Writer<u32> out;
  __device__ void operator()(const Thread& t) const {
    PushMany{out}(t);
    __trap();
  }
};

/// A kernel on the default stream that runs for as long as this lives.
struct EndlessKernel {
  EndlessKernel() { launch(Stubborn{leave}); }
  EndlessKernel(const EndlessKernel&) = delete;
  EndlessKernel& operator=(const EndlessKernel&) = delete;
  ~EndlessKernel() { leave.raise(), cudaDeviceSynchronize(); }
  Flag leave;
};

/// Makes channels that are ready for kernels.
std::vector<Channel<u32>> open_channels(int count, hoststream::Seconds stall_timeout) {
  std::vector<Channel<u32>> channels;
  for (int i = 0; i < count; ++i) {
    Channel<u32>& channel =
        channels.emplace_back(under_test({.capacity_bytes = 4096, .stall_timeout = stall_timeout}));
    channel.subscribe([](u32) {});
    static_cast<void>(channel.writer());
  }
  return channels;
}

}  // namespace

TEST_SUITE_BEGIN("gpu-endings");

TEST_CASE("a finish that names no stream covers every stream") {
  Channel<u32> channel(under_test());
  channel.subscribe([](u32) {});
  Producers other;
  launch(PushMany{channel.writer()});
  other.launch(Grid{}, PushMany{channel.writer()});
  other.launch(Grid{}, PushMany{channel.writer()});
  CHECK(channel.finish() == Stats{.delivered = 3 * many});
}

TEST_CASE("beside an endless kernel, such a finish is a stall that says to name a stream") {
  std::atomic<int> stalls{0};
  Channel<u32> channel(under_test(
      {.stall_timeout = 100ms, .on_stall = [&](const auto& stall) {
         const bool advises = stall.message.find("name the stream") != std::string::npos;
         stalls += stall.cause == hoststream::StallCause::other_work && advises ? 1 : 100;
       }}));
  channel.subscribe([](u32) {});
  hoststream::preload(run_body<Stubborn>);
  launch(PushMany{channel.writer()});
  {
    const EndlessKernel endless;
    CHECK_FALSE(channel.finish_for(10ms));
    CHECK(eventually([&] { return stalls != 0; }));
  }
  CHECK(channel.finish() == Stats{.delivered = many});
  CHECK(stalls == 1);
}

TEST_CASE("a destructor waits for a stream that a drain has named") {
  u32 count = 0;
  Producers producers;
  {
    Channel<u32> channel(under_test());
    channel.subscribe([&](u32) { ++count; });
    producers.launch(Grid{}, PushMany{channel.writer()});
    CHECK_FALSE(channel.drain_for(0s, producers.stream()));
  }
  CHECK(count == many);
}

TEST_CASE("a thousand channels beside an endless kernel wait once, and say so once") {
  auto channels = open_channels(light_run() ? 10 : 1000, 300ms);
  const EndlessKernel endless;
  const CapturedStderr said;
  channels.clear();  // Five minutes, if each waited.
  CHECK(lines_in(said.text()) == 1);
  CHECK_SAYS(said.text(), "stopped waiting");
}

TEST_CASE("a thousand idle channels end in silence") {
  auto channels = open_channels(light_run() ? 10 : 1000, 2s);
  const CapturedStderr said;
  channels.clear();
  CHECK(said.text().empty());
}

TEST_CASE("a destructor that gives up on its kernel still delivers what is published") {
  const CapturedStderr said;
  u32 count = 0;
  std::optional<Channel<u32>> channel(under_test({.stall_timeout = 200ms}));
  channel->subscribe([&](u32) { ++count; });
  hoststream::preload(run_body<Stubborn>);
  launch(PushMany{channel->writer()});
  const EndlessKernel endless;
  channel.reset();
  CHECK(count == many);
  CHECK_SAYS(said.text(), "stopped waiting");
}

TEST_CASE("a destructor leaves a graph capture alone") {
  for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
    CAPTURE(flags);
    const CapturedStderr said;
    cudaStream_t stream = nullptr;
    REQUIRE_CUDA(cudaStreamCreateWithFlags(&stream, flags));
    u32 count = 0;
    std::optional<Channel<u32>> channel(under_test());
    channel->subscribe([&](u32) { ++count; });
    const PushMany body{channel->writer()};
    launch(body);
    if (flags == cudaStreamDefault) REQUIRE_CUDA(cudaDeviceSynchronize());
    REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch_on(stream, Grid{}, body);
    channel.reset();
    cudaGraph_t graph = nullptr;
    REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
    CHECK(count == many);
    // The default stream cannot be touched while a stream that synchronizes with it is captured.
    CHECK(lines_in(said.text()) == (flags == cudaStreamDefault ? 1 : 0));
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
  }
}

TEST_CASE("a graph that is launched after its tap's end is counted") {
  const CapturedStderr said;
  hoststream::Tap tap;
  tap.subscribe([](const hoststream::Buffer&) {});
  Producers producers;
  const u32* const value = mapped<u32>();
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t runnable = nullptr;
  REQUIRE_CUDA(cudaStreamBeginCapture(producers.stream(), cudaStreamCaptureModeGlobal));
  tap.send(producers.stream(), value, sizeof *value);
  REQUIRE_CUDA(cudaStreamEndCapture(producers.stream(), &graph));
  REQUIRE_CUDA(cudaGraphInstantiate(&runnable, graph, 0));
  REQUIRE_CUDA(cudaGraphLaunch(runnable, producers.stream()));
  CHECK(tap.finish() == Stats{.delivered = 1});
  REQUIRE_CUDA(cudaGraphLaunch(runnable, producers.stream()));
  producers.wait();
  CHECK(tap.stats() == Stats{.delivered = 1, .discarded = 1});
}

TEST_CASE("after a fault, a destructor delivers what it can and names the fault") {
  if (!in_own_process()) return;
  const CapturedStderr said;
  u32 count = 0;
  {
    Channel<u32> channel(under_test());
    channel.subscribe([&](u32) { ++count; });
    run_body<<<1, 1>>>(PushAndTrap{channel.writer()});
  }
  if (!in_batch_mode()) CHECK(count == many);
  CHECK_SAYS(said.text(), "the GPU reported a fault");
}

TEST_CASE("after a device reset, a destructor blames no kernel") {
  if (!in_own_process()) return;
  const CapturedStderr said;
  u32 count = 0;
  {
    const hoststream::Log log([&](const hoststream::LogEntry&) { ++count; });
    launch(LogMany{log.logger()});
    REQUIRE_CUDA(cudaDeviceSynchronize());
    REQUIRE_CUDA(cudaDeviceReset());
    SUBCASE("at once") {}
    SUBCASE("later") { std::this_thread::sleep_for(100ms); }
  }
  CHECK(count == many);
  if (!said.text().empty()) CHECK_SAYS(said.text(), "the device was reset");
}

TEST_SUITE_END();

}  // namespace endings
