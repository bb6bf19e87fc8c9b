// A call in a rare branch must not leave its warp split, since the rest of the kernel would then
// run several times slower. The kernels here count the turns that their warps start in parts.
#include <cooperative_groups.h>

#include <hoststream/feed.hpp>
#include <hoststream/launch.cuh>

#include "support/samples.cuh"

namespace {

using hoststream::Message;

constexpr Grid warps{8, 128};
constexpr u32 turns = 4000;

struct Outcome {
  u64 calls;
  u64 split_turns;
};

template <class Call, class GoesOn>
__device__ void call_now_and_then(Outcome* outcomes, Call call, GoesOn goes_on) {
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  Outcome outcome{};
  for (u32 turn = 0; turn < turns && goes_on(); ++turn) {
    outcome.split_turns += __activemask() != ~0U ? 1 : 0;
    if (mix(me, turn) % 50 == 0) call(Item::make(me, outcome.calls++));
  }
  outcomes[me] = outcome;
}

template <class Call>
__device__ void call_now_and_then(Outcome* outcomes, Call call) {
  call_now_and_then(outcomes, call, [] { return true; });
}

__global__ void push_rarely(Writer<Item> out, Outcome* outcomes) {
  call_now_and_then(outcomes, [&](Item item) { out.push(item); });
}

__global__ void push_rarely_until_stopped(Writer<Item> out, Outcome* outcomes) {
  call_now_and_then(
      outcomes, [&](Item item) { out.push(item); }, [&] { return !out.stop_requested(); });
}

__global__ void push_rarely_until_cancelled(Writer<Item> out, Outcome* outcomes) {
  bool open = true;
  call_now_and_then(
      outcomes, [&](Item item) { open = out.push(item) != PushResult::cancelled; },
      [&] { return open; });
}

__global__ void stage_rarely(Writer<Item> out, Outcome* outcomes) {
  __shared__ Stage<Item> stage;
  BufferedWriter buffered(cooperative_groups::this_thread_block(), out, stage);
  call_now_and_then(outcomes, [&](Item item) { buffered.push(item); });
}

__global__ void send_rarely(Writer<Message> out, Outcome* outcomes) {
  call_now_and_then(outcomes, [&](Item item) { out.push({&item, sizeof item}); });
}

/// Each warp has a partition of its own, so that it never waits for another one.
__global__ void read_rarely(hoststream::Reader<u32> feed, bool waits, Outcome* outcomes) {
  const auto in = feed.partition((blockIdx.x * blockDim.x + threadIdx.x) / 32);
  call_now_and_then(outcomes, [&](Item /*item*/) {
    u32 value = 0;
    if (!(waits ? in.read(value) : in.try_read(value))) __trap();
  });
}

/// Before sm_90, ptxas yields in every loop that polls, so a wait does split a warp.
bool waits_keep_warps_whole() {
  cudaFuncAttributes attributes{};
  REQUIRE_CUDA(cudaFuncGetAttributes(&attributes, push_rarely));
  return attributes.ptxVersion >= 90;
}

/// Checks that no turn was split, and returns the number of calls.
u64 check_whole(const Outcome* outcomes) {
  Outcome total{};
  for (u32 i = 0; i < warps.size(); ++i) {
    total = {total.calls + outcomes[i].calls, total.split_turns + outcomes[i].split_turns};
  }
  CHECK(total.calls > turns * warps.size() / 100);
  if (waits_keep_warps_whole()) CHECK(total.split_turns == 0);
  return total.calls;
}

/// Runs a kernel against a consumer that keeps up, one that lets the ring fill, and one for which
/// the full ring drops.
template <class T>
void check_stays_whole(void (*kernel)(Writer<T>, Outcome*)) {
  hoststream::Options options;
  bool stalls = true;
  SUBCASE("the consumer keeps up") { stalls = false; }
  SUBCASE("the ring fills") { options = {.capacity_bytes = 256 << 10}; }
  SUBCASE("the ring drops") { options = {.capacity_bytes = 256 << 10, .overflow = Overflow::drop}; }

  const Producers producers;
  auto* outcomes = mapped<Outcome>(warps.size());
  Channel<T> channel(under_test(options));
  channel.subscribe([&](const T& /*record*/) {
    if (!std::exchange(stalls, false)) return;
    CHECK(eventually([&] { return channel.stats().fill > 0.99; }));
    std::this_thread::sleep_for(20ms);  // The stall itself, for far longer than a short hold.
  });
  kernel<<<warps.blocks, warps.threads, 0, producers.stream()>>>(channel.writer(), outcomes);
  const Stats stats = channel.finish(producers.stream());
  CHECK(stats.delivered + stats.dropped == check_whole(outcomes));
}

/// The last lane signals only once it has got past the pushes, which wait for its signal.
__global__ void push_before_a_signal(Writer<Item> out, u32 pushers, u32 each, Flag signal) {
  if (threadIdx.x < pushers) {
    for (u32 i = 0; i < each; ++i) out.push(Item::make(threadIdx.x, i));
  }
  if (threadIdx.x == 31) signal.raise();
}

/// Two lanes push to a ring each. The first then goes on pushing, in a loop that has no YIELD.
__global__ void push_at_leisure(Writer<Item> first, Writer<Item> second, u32 times) {
  const Writer<Item> out = threadIdx.x == 0 ? first : second;
  for (u32 i = 0; i < times; ++i) {
    if (i == 0 || threadIdx.x == 0) out.push(Item::make(threadIdx.x, i));
    for (const long long start = clock64(); threadIdx.x == 0 && clock64() - start < 10'000'000;) {
    }
  }
}

}  // namespace

TEST_SUITE_BEGIN("gpu-whole-warps");

TEST_CASE("a rare push leaves its warp whole") { check_stays_whole(push_rarely); }

TEST_CASE("a rare push leaves its warp whole in a loop that asks for a stop") {
  check_stays_whole(push_rarely_until_stopped);
}

TEST_CASE("a rare push leaves its warp whole in a loop that ends with its answer") {
  check_stays_whole(push_rarely_until_cancelled);
}

TEST_CASE("a rare staged push leaves its warp whole") { check_stays_whole(stage_rarely); }

TEST_CASE("a rare message leaves its warp whole") { check_stays_whole(send_rarely); }

TEST_CASE("a rare read of a record that is there leaves its warp whole") {
  for (const bool waits : {false, true}) {
    const Producers producers;
    auto* outcomes = mapped<Outcome>(warps.size());
    const auto partitions = static_cast<int>(warps.size() / 32);
    hoststream::Feed<u32> feed({.capacity_bytes = turns * sizeof(u32), .partitions = partitions});
    for (int partition = 0; partition < partitions; ++partition) {
      feed.write(std::vector<u32>(turns), partition);
    }
    read_rarely<<<warps.blocks, warps.threads, 0, producers.stream()>>>(feed.reader(), waits,
                                                                        outcomes);
    REQUIRE_CUDA(cudaStreamSynchronize(producers.stream()));
    CHECK(feed.stats().read == check_whole(outcomes));
    feed.cancel();
  }
}

TEST_CASE("a push that waits for the host gives way to a lane for which the host waits") {
  for (const u32 pushers : {1, 8}) {
    Rig<> rig({.capacity_bytes = 64 * sizeof(Item)}, Grid{1, pushers});
    const Flag signal;
    rig.channel.subscribe([&](const Item& item) {
      signal.await();
      rig.ledger.see(item);
    });
    push_before_a_signal<<<1, 32, 0, rig.producers.stream()>>>(rig.channel.writer(), pushers, 200,
                                                               signal);
    rig.finish();
    rig.ledger.check_complete(200);
  }
}

TEST_CASE("a lane that has slept with a claim commits while its neighbour is still at work") {
  constexpr u32 capacity = 64;
  constexpr u32 times = 40;  // Too few to fill the ring again, which would make that lane sleep.
  Rig<> rig({.capacity_bytes = capacity * sizeof(Item), .partitions = 2}, Grid{2, capacity});
  std::atomic<u64> seen[2] = {};
  std::atomic<bool> released{false};
  u64 seen_of_first_by_then = 0;
  rig.channel.subscribe_batches(
      [&](Records<Item> items) {
        // The first ring gets its room first, and the second once the first lane is on its way.
        CHECK(eventually(
            [&] { return items.partition() == 0 ? released.load() : seen[0] > capacity; }));
        seen[items.partition()] += items.size();
        if (items.partition() == 1) seen_of_first_by_then = seen[0];
      },
      {.concurrent = true});
  hoststream::preload(push_at_leisure);
  rig.flood(1);
  push_at_leisure<<<1, 2, 0, rig.producers.stream()>>>(rig.channel.writer(0), rig.channel.writer(1),
                                                       times);
  std::this_thread::sleep_for(20ms);  // The stall, in which both lanes fall asleep.
  released = true;
  CHECK(rig.finish().delivered == 2 * capacity + times + 1);
  CHECK(seen_of_first_by_then < capacity + times);
}

TEST_SUITE_END();
