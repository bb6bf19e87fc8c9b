// A trap wrecks the CUDA context, so each case has its own process.
#include "support/samples.cuh"

namespace {

constexpr u32 before_hole = 100;
constexpr u32 behind_hole = 50;

__global__ void trap_in_a_push(Writer<Item> out, Flag go_on) {
  for (u32 i = 0; i < before_hole; ++i) out.push(Item::make(0, i));
  go_on.await();
  const OpenClaim never_committed(out.handle());
  for (u32 i = 0; i < behind_hole; ++i) {
    const Item item = Item::make(0, before_hole + i);
    i % 3 == 2 ? out.push(item) : out.push_relaxed(item);
  }
  __nanosleep(100'000);
  __trap();
}

__global__ void trap_in_a_flood(Writer<Item> out) {
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  for (u32 i = 0; out.push(Item::make(me, i)) == PushResult::ok; ++i) {
    if (me == 777 && i == 20) __trap();
  }
}

void check_after_trap(Rig<>& rig) {
  try {
    rig.finish();
    FAIL("finish did not throw");
  } catch (const hoststream::Error& error) {
    CHECK(error.cuda_error() == cudaErrorLaunchFailure);
    CHECK_SAYS(error.what(), "cudaErrorLaunchFailure");
  }
  CHECK_FALSE(rig.channel.stats().exact);
  CHECK(rig.channel.stats().delivered == rig.ledger.count);
  rig.ledger.check_gapless();
}

void check_counts_around_hole(const Stats& stats) {
  CHECK(stats.delivered == before_hole + (in_batch_mode() ? 0 : behind_hole));
  CHECK(stats.discarded == (in_batch_mode() ? behind_hole : 0));
}

}  // namespace

TEST_SUITE_BEGIN("gpu-traps");

TEST_CASE("after a trap between claim and commit, every committed record is delivered or counted") {
  if (!in_own_process()) return;
  Rig<> rig({}, Grid{});
  const Flag go_on;
  rig.channel.subscribe([&](const Item& item) {
    rig.ledger.see(item);
    if (rig.ledger.count == before_hole) go_on.raise();
  });
  trap_in_a_push<<<1, 1, 0, rig.producers.stream()>>>(rig.channel.writer(), go_on);
  CHECK_THROWS_AS(rig.producers.drain(rig.channel), hoststream::Error);
  check_counts_around_hole(rig.channel.stats());
  check_after_trap(rig);
}

TEST_CASE("a trap wakes a pull consumer that has not closed, after the saved records") {
  if (!in_own_process()) return;
  Rig<> rig({}, Grid{});
  const Flag go_on;
  trap_in_a_push<<<1, 1, 0, rig.producers.stream()>>>(rig.channel.writer(), go_on);
  while (rig.ledger.count < before_hole) {
    for (const Item& item : rig.channel.receive()) rig.ledger.see(item);
  }
  go_on.raise();
  CHECK_THROWS_AS(rig.receive_all(), hoststream::Error);
  check_after_trap(rig);
  check_counts_around_hole(rig.channel.stats());
}

TEST_CASE("a trap in the middle of a flood delivers nothing torn") {
  if (!in_own_process()) return;
  Rig<> rig({.capacity_bytes = 256 << 10, .partitions = 2});
  rig.ledger.listen_to(rig.channel);
  trap_in_a_flood<<<rig.grid.blocks, rig.grid.threads, 0, rig.producers.stream()>>>(
      rig.channel.writer());
  check_after_trap(rig);
  CHECK(rig.ledger.count > 0);
  CHECK_THROWS_AS(Channel<Item>{under_test()}, hoststream::Error);
}

TEST_SUITE_END();
