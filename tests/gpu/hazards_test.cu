// CUDA calls and settings that wait for a resident kernel, beside a channel.
#include <array>
#include <functional>
#include <hoststream/launch.cuh>

#include "support/samples.cuh"
#include "support/stall_log.hpp"

using hoststream::StallCause;

void preload_cold_kernel();
cudaError_t run_cold_kernel(cudaStream_t stream);

namespace {

void* device_memory(std::size_t bytes) {
  void* memory = nullptr;
  REQUIRE_CUDA(cudaMalloc(&memory, bytes));
  return memory;
}

/// Runs an endless kernel, and `hazard` on another thread. Delivery must go on; batch mode may
/// instead report the copy, if `batch_may_stall`. Either way the kernel can be ended.
void check_beside(const std::function<void(cudaStream_t)>& hazard, bool batch_may_stall) {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 64 << 10}, StallLog::cancel), Grid{4, 64});
  rig.ledger.listen_to(rig.channel);
  rig.flood();
  REQUIRE(eventually([&] { return rig.channel.stats().delivered > 0; }));
  {
    const std::jthread other(hazard, rig.producers.stream());
    std::this_thread::sleep_for(50ms);  // Time for it to get stuck.
    const u64 goal = rig.channel.stats().delivered + 1'000'000;
    CHECK(eventually([&] { return rig.channel.stats().delivered > goal || log.count != 0; }));
    rig.channel.request_stop();
  }
  rig.answers.check_against(rig.finish());
  rig.ledger.check_gapless();
  if (log.count != 0) {
    CHECK((in_batch_mode() && batch_may_stall));
    log.expect(StallCause::copy, "Zero-copy mode has none of these limits");
    MESSAGE("batch mode stalled, and said so");
  }
}

/// Queues a device-to-host copy behind the kernel on each of `count` streams.
void queue_copies_behind(cudaStream_t kernel, int count, void* from, void* to) {
  cudaEvent_t ended = nullptr;
  cudaEventCreate(&ended);
  cudaEventRecord(ended, kernel);
  for (int i = 0; i < count; ++i) {
    cudaStream_t stream = nullptr;
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    cudaStreamWaitEvent(stream, ended);
    cudaMemcpyAsync(to, from, 1 << 20, cudaMemcpyDeviceToHost, stream);
    cudaStreamDestroy(stream);
  }
  cudaEventDestroy(ended);
}

void check_copies_behind(int streams) {
  void* from = device_memory(1 << 20);
  void* to = mapped<char>(1 << 20);
  check_beside([&](cudaStream_t kernel) { queue_copies_behind(kernel, streams, from, to); }, true);
}

__global__ void __launch_bounds__(1024) stay(Writer<Item> out) {
  if (threadIdx.x == 0) out.push(Item::make(blockIdx.x, 0));
  while (!out.stop_requested()) __nanosleep(1000);
}

}  // namespace

TEST_SUITE_BEGIN("gpu-hazards");

TEST_CASE("another thread sits in cudaFree") {
  void* memory = device_memory(1 << 20);
  check_beside([&](cudaStream_t) { cudaFree(memory); }, true);
}

TEST_CASE("a channel is destroyed while another thread sits in cudaFree") {
  void* memory = device_memory(1 << 20);
  Rig<> endless({}, Grid{});
  auto other = std::make_unique<Rig<>>(hoststream::Options{.capacity_bytes = 4096}, Grid{});
  hoststream::preload(stay, run_body<Flood<>>);
  endless.ledger.listen_to(endless.channel);
  other->ledger.listen_to(other->channel);
  stay<<<1, 32, 0, endless.producers.stream()>>>(endless.channel.writer());
  other->flood();
  REQUIRE(eventually([&] { return other->channel.stats().delivered > 0; }));

  const std::jthread freeing([&] { cudaFree(memory); });
  std::this_thread::sleep_for(50ms);  // Time for it to get stuck.
  {
    const Channel<Item> destroyed = std::move(other->channel);
  }
  CHECK(other->ledger.wrong == 0);
  endless.channel.request_stop();
}

TEST_CASE("a channel finishes while another thread sits in cudaFree") {
  void* memory = device_memory(1 << 20);
  Rig<> endless({}, Grid{});
  Channel<Item> quiet(under_test());
  endless.ledger.listen_to(endless.channel);
  stay<<<1, 32, 0, endless.producers.stream()>>>(endless.channel.writer());
  const std::jthread freeing([&] { cudaFree(memory); });
  std::this_thread::sleep_for(50ms);               // Time for it to get stuck.
  CHECK_FALSE(quiet.finish_for(1ms).has_value());  // Its audit is held up.
  CHECK(quiet.finish() == Stats{});
  endless.channel.request_stop();
}

TEST_CASE("another thread launches a kernel that lazy loading has not loaded") {
  if (!in_own_process({"CUDA_MODULE_LOADING=LAZY"})) return;
  const Producers beside;
  check_beside([&](cudaStream_t) { run_cold_kernel(beside.stream()); }, true);
}

TEST_CASE("eager loading cures a first launch") {
  if (!in_own_process({"CUDA_MODULE_LOADING=EAGER"})) return;
  const Producers beside;
  check_beside([&](cudaStream_t) { run_cold_kernel(beside.stream()); }, false);
}

TEST_CASE("a preloaded kernel, a copy and a memset all run beside a resident grid") {
  if (!in_own_process({"CUDA_MODULE_LOADING=LAZY"})) return;
  preload_cold_kernel();
  auto* memory = static_cast<char*>(device_memory(2 << 20));
  const Producers beside;
  for (const int blocks_each : {1, 32}) {
    const int blocks =
        hoststream::resident_blocks(stay, 1024, {.blocks_per_multiprocessor = blocks_each});
    Rig<> rig({}, Grid{static_cast<u32>(blocks), 1});
    rig.ledger.listen_to(rig.channel);
    stay<<<blocks, 1024, 0, rig.producers.stream()>>>(rig.channel.writer());
    CHECK(eventually([&] { return rig.channel.stats().delivered == rig.grid.blocks; }));
    REQUIRE_CUDA(cudaMemsetAsync(memory, 1, 1 << 20, beside.stream()));
    REQUIRE_CUDA(
        cudaMemcpyAsync(memory + (1 << 20), memory, 1 << 20, cudaMemcpyDefault, beside.stream()));
    if (blocks_each == 1) REQUIRE_CUDA(run_cold_kernel(beside.stream()));
    rig.channel.request_stop();
    rig.finish();
  }
  CHECK_SAYS(thrown<std::invalid_argument>([] { hoststream::resident_blocks(stay, 2000); }),
             "block_threads is 2000; allowed: 1 to 1024");
}

TEST_CASE("device-to-host copies are queued behind the kernel on many streams") {
  check_copies_behind(16);
}

TEST_CASE("a blocking copy to pageable memory waits behind the kernel") {
  void* from = device_memory(4096);
  std::vector<char> to(4096);
  const auto copy = [&](cudaStream_t kernel) {
    cudaMemcpyAsync(to.data(), from, to.size(), cudaMemcpyDeviceToHost, kernel);
  };
  check_beside(copy, true);
}

TEST_CASE("with one connection, a copy is queued behind the kernel") {
  if (!in_own_process({"CUDA_DEVICE_MAX_CONNECTIONS=1"})) return;
  check_copies_behind(1);
}

TEST_CASE("with one connection, more kernels are queued behind the kernel") {
  if (!in_own_process({"CUDA_DEVICE_MAX_CONNECTIONS=1"})) return;
  Rig<> rig({.capacity_bytes = 16 << 10});
  rig.ledger.listen_to(rig.channel);
  for (u32 launch = 0; launch < 4; ++launch) rig.flood(5, Path::plain, 5 * launch);
  rig.finish();
  rig.ledger.check_complete(20);
}

TEST_CASE("with blocking launches, zero-copy mode works and batch mode is refused") {
  if (!in_own_process({"CUDA_LAUNCH_BLOCKING=1"})) return;
  if (in_batch_mode()) {
    CHECK_SAYS(thrown<hoststream::Error>([] { Rig<>{}; }), "CUDA_LAUNCH_BLOCKING=1");
    return;
  }
  Rig<>({.capacity_bytes = 16 << 10}).check_round_trip(20, Path::plain);

  StallLog log;
  Rig<> pulled(log.watch({.capacity_bytes = 16 << 10}, StallLog::cancel));
  pulled.flood(20);
  log.expect(StallCause::no_consumer, "CUDA_LAUNCH_BLOCKING");
}

TEST_CASE("a callback that synchronizes the device is reported, and a cancel frees both") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096}, StallLog::cancel));
  rig.channel.subscribe([](const Item&) { cudaDeviceSynchronize(); });
  rig.flood(100);
  rig.answers.check_against(rig.finish());
  log.expect(StallCause::callback, "cudaDeviceSynchronize");
}

TEST_CASE("without device memory, the cache is freed, but never beside a running kernel") {
  if (!in_batch_mode() || !in_own_process()) return;
  const auto channel_of = [](std::size_t mebibytes) {
    return Channel<Item>(under_test({.capacity_bytes = mebibytes << 20}));
  };
  Rig<> endless({}, Grid{});
  endless.ledger.listen_to(endless.channel);
  hoststream::preload(stay);
  {
    const std::array cached{channel_of(64), channel_of(64), channel_of(64)};
  }
  std::size_t free = 0;
  std::size_t total = 0;
  REQUIRE_CUDA(cudaMemGetInfo(&free, &total));
  device_memory(free - (48 << 20));
  stay<<<1, 32, 0, endless.producers.stream()>>>(endless.channel.writer());
  CHECK_SAYS(thrown<hoststream::Error>([&] { channel_of(128); }), "trim_cache");
  CHECK(channel_of(16).capacity() == (16 << 20) / sizeof(Item));
  endless.channel.request_stop();
  endless.finish();
  CHECK(channel_of(128).capacity() == (128 << 20) / sizeof(Item));
}

TEST_CASE("a device reset after finish harms neither the old channel nor the next") {
  if (!in_own_process()) return;
  {
    Channel<Item> channel(under_test());
    channel.finish(0);
    REQUIRE_CUDA(cudaDeviceReset());
    CHECK(channel.stats() == Stats{});
  }
  Rig<>().check_round_trip(10, Path::plain);
}

TEST_SUITE_END();
