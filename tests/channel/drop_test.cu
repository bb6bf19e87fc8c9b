#include "support/samples.cuh"

TEST_SUITE_BEGIN("drop");

TEST_CASE("a full ring drops with exact counts, and recovers") {
  const Path path = any_path();
  const Grid grid = scaled(Grid{32, 256}, Grid{2, 4});
  const u32 fitting = scaled(2, 256);
  const u64 capacity = u64{fitting} * grid.size();
  Rig<> rig({.capacity_bytes = capacity * sizeof(Item), .overflow = Overflow::drop}, grid);
  const Flag go_on;
  rig.channel.subscribe([&](const Item& item) {
    go_on.await();
    rig.ledger.see(item);
  });

  rig.flood(10 * fitting, path);
  rig.producers.wait();  // It ends although the consumer has taken nothing.
  CHECK(rig.channel.stats().dropped == 9 * capacity);
  if (path != Path::buffered) CHECK(rig.answers.total().dropped == 9 * capacity);
  go_on.raise();
  rig.producers.drain(rig.channel);
  CHECK(rig.ledger.count == capacity);

  for (u32 round = 0; round < 5; ++round) {
    CHECK(rig.channel.stats().fill == 0);
    rig.flood(fitting, path, (10 + round) * fitting);
    rig.producers.drain(rig.channel);
  }
  CHECK(rig.finish() == Stats{.delivered = 6 * capacity, .dropped = 9 * capacity});
  CHECK(rig.ledger.wrong == 0);
}

TEST_CASE("a flood on a small ring still gets records through, and counts the rest") {
  const Path path = any_path();
  Rig<> rig({.capacity_bytes = 8 * sizeof(Item), .partitions = 2, .overflow = Overflow::drop});
  rig.channel.subscribe([&](const Item& item) {
    rig.ledger.see(item);
    if (rig.ledger.count == 500) rig.channel.request_stop();
  });
  rig.flood(until_stopped, path);
  const Stats stats = rig.finish();
  rig.answers.check_against(stats);
  CHECK(stats.discarded == 0);
  CHECK(rig.ledger.wrong == 0);
}

TEST_CASE("single pushes can fill the whole ring before one is dropped") {
  constexpr u32 capacity = 8192;
  Rig<> rig({.capacity_bytes = capacity * sizeof(Item), .overflow = Overflow::drop}, Grid{});
  rig.flood(capacity + 5);
  rig.producers.wait();
  rig.producers.close(rig.channel);
  rig.receive_all();
  CHECK(rig.finish() == Stats{.delivered = capacity, .dropped = 5});
}

TEST_CASE("after a drain the whole ring is free" * doctest::test_suite("cpu-only")) {
  Channel<int> channel(under_test({.capacity_bytes = sizeof(int), .overflow = Overflow::drop}));
  channel.subscribe([](int) {});
  for (int step = 0; step < 20'000; ++step) {
    channel.writer().push(step);
    channel.drain();
  }
  CHECK(channel.finish() == Stats{.delivered = 20'000});
}

TEST_SUITE_END();
