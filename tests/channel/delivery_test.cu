#include <array>
#include <set>
#include <span>

#include "support/samples.cuh"

TEST_SUITE_BEGIN("delivery");

TEST_CASE("a value arrives while the kernel that waits for it is still running") {
  Rig<> rig({}, Grid{});
  const Flag seen;
  rig.channel.subscribe([&](const Item&) { seen.raise(); });
  const auto out = rig.channel.writer();
  rig.producers.launch(
      Grid{}, BODY {
        out.push(Item::make(0, 0));
        seen.await();
        out.push(Item::make(0, 1));
      });
  CHECK(rig.finish().delivered == 2);
}

TEST_CASE("many laps of the ring arrive whole and in each producer's order") {
  const Path path = any_path();
  for (const int partitions : {1, 3}) {
    for (const auto wait : {hoststream::Wait::adaptive, hoststream::Wait::spin}) {
      Rig<>({.capacity_bytes = 64 << 10, .partitions = partitions, .wait = wait})
          .check_round_trip(scaled(100, 5000), path);
    }
  }
}

TEST_CASE("100,000 threads share a ring smaller than a warp's records") {
  const Grid grid = scaled(Grid{400, 250}, Grid{8, 8});
  Rig<>({.capacity_bytes = 16 * sizeof(Item)}, grid).check_round_trip(scaled(1, 20), any_path());
}

TEST_CASE("a ring of one record is enough") {
  Rig<>({.capacity_bytes = sizeof(Item)}, scaled(Grid{3, 70}, Grid{2, 3}))
      .check_round_trip(5, any_path());
}

TEST_CASE("the capacity is rounded down to a power of two of records") {
  CHECK(Channel<Sample<12>>(under_test({.capacity_bytes = 1000})).capacity() == 64);
}

TEST_CASE("records that are all zero are delivered") {
  Producers producers;
  Channel<u64> channel(under_test({.capacity_bytes = 1024}));
  u64 zeros = 0;
  channel.subscribe([&](u64 value) { zeros += value == 0 ? 1 : 0; });
  const auto out = channel.writer();
  producers.launch(
      crowd(), BODY {
        for (int i = 0; i < 10; ++i) out.push(0);
      });
  producers.finish(channel);
  CHECK(zeros == 10 * crowd().size());
}

TEST_CASE("counters wrap without losing, doubling or misnumbering a record") {
  using hoststream::detail::make_cursor;
  const Path path = any_path();
  constexpr u32 slots = 256;
  // The lap in a commit word, the sign bit and the whole word; for tickets, positions and both.
  for (const u32 ticket : {0U, 256 * slots - 9, (1U << 31) - 9, 0U - 9, 0U - 1}) {
    for (const u32 position : {0U, (1U << 31) - 70, 0U - 70, 0U - 1}) {
      for (const Overflow overflow : {Overflow::block, Overflow::drop}) {
        CAPTURE(ticket);
        CAPTURE(position);
        u64 sequence = (1ULL << 32) - 50;
        Rig<> rig({.capacity_bytes = slots * sizeof(Item), .overflow = overflow},
                  scaled(Grid{4, 100}, Grid{2, 2}), {make_cursor(ticket, position), sequence});
        bool gapless = true;
        rig.channel.subscribe_batches([&](Records<Item> records) {
          gapless = gapless && records.sequence() == sequence;
          sequence += records.size();
          for (const Item& item : records) rig.ledger.see(item);
        });
        const u32 each = scaled(10, 400);
        rig.flood(each, path);
        const Stats stats = rig.finish();
        CHECK(gapless);
        CHECK(rig.ledger.wrong == 0);
        CHECK(stats.delivered + stats.dropped == u64{each} * rig.grid.size());
        if (overflow == Overflow::block) rig.ledger.check_complete(each);
      }
    }
  }
}

TEST_CASE("launches on one stream are delivered in their order") {
  Rig<> rig({.capacity_bytes = 16 << 10});
  u32 latest = 0;
  bool ordered = true;
  rig.channel.subscribe([&](const Item& item) {
    ordered = ordered && item.parts[1] / 3 >= latest;
    latest = item.parts[1] / 3;
    rig.ledger.see(item);
  });
  for (u32 launch = 0; launch < 20; ++launch) {
    rig.flood(3, launch % 2 == 0 ? Path::plain : Path::buffered, 3 * launch);
  }
  rig.finish();
  CHECK(ordered);
  rig.ledger.check_complete(60);
}

TEST_CASE("pushes on either side of a barrier are delivered in that order") {
  Rig<> rig({.capacity_bytes = 4096}, scaled(Grid{1, 333}, Grid{1, 4}));
  u32 latest = 0;
  bool ordered = true;
  rig.channel.subscribe([&](const Item& item) {
    ordered = ordered && item.parts[1] >= latest;
    latest = item.parts[1];
  });
  const auto out = rig.channel.writer();
  rig.producers.launch(
      rig.grid, BODY {
        for (u32 round = 0; round < 50; ++round) {
          out.push(Item::make(t.index, round));
          t.sync();
        }
      });
  CHECK(rig.finish().delivered == 50 * rig.grid.size());
  CHECK(ordered);
}

TEST_CASE("several streams push to one channel at once") {
  std::array<Producers, 3> streams;
  const Grid grid = scaled(Grid{10, 96}, Grid{1, 2});
  Ledger<> ledger(Grid{3 * grid.blocks, grid.threads});
  Channel<Item> channel(under_test({.capacity_bytes = 32 << 10, .partitions = 2}));
  ledger.listen_to(channel);
  const auto out = channel.writer();
  for (u32 s = 0; s < 3; ++s) {
    const u32 base = s * grid.size();
    streams.at(s).launch(
        grid, BODY {
          for (u32 i = 0; i < 200; ++i) out.push(Item::make(base + t.index, i));
        });
  }
  if (!on_cuda()) std::ranges::for_each(streams, &Producers::wait);
  channel.finish(streams[0].streams(), streams[1].streams(), streams[2].streams());
  ledger.check_complete(200);
}

TEST_CASE("drain returns only when each of 10,000 launches has been handled") {
  Rig<> rig({.linger = 1h}, scaled(Grid{2, 40}, Grid{1, 1}));
  rig.ledger.listen_to(rig.channel);
  u32 early = 0;
  for (u32 launch = 0; launch < 10'000; ++launch) {
    rig.flood(1, Path::plain, launch);
    rig.producers.drain(rig.channel);
    if (rig.ledger.count != u64{launch + 1} * rig.grid.size()) ++early;
  }
  CHECK(early == 0);
  rig.finish();
  rig.ledger.check_complete(10'000);
}

TEST_CASE("drain waits for records that lie behind another kernel's open claim") {
  Producers slow;
  Rig<> rig({}, Grid{});
  std::atomic<int> seen{0};
  rig.channel.subscribe([&](const Item&) { ++seen; });
  const auto out = rig.channel.writer();
  const Flag claimed;
  const Flag go_on;
  const auto body = BODY {
    if (claimed.raised()) {
      out.push(Item::make(0, 0));
      return;
    }
    const OpenClaim open(out.handle());
    claimed.raise();
    go_on.await();
    open.commit();
  };
  slow.launch(Grid{}, body);
  REQUIRE(eventually([&] { return claimed.raised(); }));
  rig.producers.launch(Grid{}, body);
  rig.producers.wait();

  const std::jthread later([&] {
    std::this_thread::sleep_for(50ms);  // Time for a wrong drain to return.
    go_on.raise();
  });
  rig.producers.drain(rig.channel);
  CHECK(seen == 2);
}

TEST_CASE("what was written before a push is visible to its callback") {
  const Path path = either_path();
  Rig<> rig({}, scaled(Grid{20, 64}, Grid{2, 2}));
  constexpr u32 rounds = 40;
  constexpr u32 words = 8;
  u32* tensor = mapped<u32>(std::size_t{rig.grid.size()} * rounds * words);
  u64 stale = 0;
  rig.channel.subscribe([&](const Item& item) {
    const u32 row = item.parts[0] * rounds + item.parts[1];
    for (u32 i = 0; i < words; ++i) stale += tensor[row * words + i] != mix(row, i) ? 1 : 0;
  });
  const auto out = rig.channel.writer();
  rig.producers.launch(
      rig.grid, BODY {
        BufferedWriter buffered(t, out, t.stage<Stage<Item>>());
        for (u32 round = 0; round < rounds; ++round) {
          const u32 row = t.index * rounds + round;
          for (u32 i = 0; i < words; ++i) tensor[row * words + i] = mix(row, i);
          const Item item = Item::make(t.index, round);
          path == Path::plain ? out.push(item) : buffered.push(item);
        }
      });
  CHECK(rig.finish().delivered == rounds * rig.grid.size());
  CHECK(stale == 0);
}

TEST_CASE("each lane's record goes to the partition that it chose, also through a handle") {
  Rig<> rig({.capacity_bytes = 4096, .partitions = 2});
  u64 misplaced = 0;
  rig.channel.subscribe_batches([&](Records<Item> records) {
    for (const Item& item : std::span<const Item>(records)) {
      misplaced += item.parts[0] % 2 != static_cast<u32>(records.partition()) ? 1 : 0;
      rig.ledger.see(item);
    }
  });
  const auto even = rig.channel.writer(0);
  const u64 odd = rig.channel.writer(1).handle();
  rig.producers.launch(
      rig.grid, BODY {
        const Writer<Item> out = t.index % 2 == 0 ? even : Writer<Item>(odd);
        for (u32 i = 0; i < 10; ++i) out.push(Item::make(t.index, i));
      });
  rig.finish();
  CHECK(misplaced == 0);
  rig.ledger.check_complete(10);
}

TEST_CASE("the plain writer uses every partition") {
  Rig<> rig({.partitions = 4}, Grid{8, 1});
  std::set<int> used;
  rig.channel.subscribe_batches([&](Records<Item> records) { used.insert(records.partition()); });
  rig.flood(1);
  rig.finish();
  CHECK(used.size() == 4);
}

TEST_CASE("every subscriber sees every record, one call at a time, and then the end") {
  Rig<> rig({.capacity_bytes = 8192, .partitions = 4}, scaled(crowd(), Grid{4, 1}));
  std::atomic<int> inside{0};
  std::atomic<bool> overlapped{false};
  const auto enter = [&] {
    if (++inside != 1) overlapped = true;
    std::this_thread::yield();
    --inside;
  };
  u64 in_batches = 0;
  std::vector<u64> at_end;
  const auto on_end = [&](const Stats& stats) { at_end.push_back(stats.delivered); };
  rig.ledger.listen_to(rig.channel);
  for (int i = 0; i < 2; ++i) {
    rig.channel.subscribe_batches(
        [&, move_only = std::make_unique<int>()](Records<Item> records) {
          enter();
          in_batches += records.size();
        },
        {.on_end = on_end});
  }
  const u32 each = scaled(10, 2000);
  rig.flood(each);
  const u64 total = rig.finish().delivered;
  rig.ledger.check_complete(each);
  CHECK(in_batches == 2 * total);
  CHECK(at_end == std::vector{total, total});
  CHECK_FALSE(overlapped);
}

TEST_CASE("a concurrent subscriber is called by partitions side by side") {
  Rig<> rig({.partitions = 2}, Grid{2, 1});
  std::atomic<int> inside{0};
  std::atomic<int> met{0};
  rig.channel.subscribe(
      [&](const Item&) {
        ++inside;
        if (eventually([&] { return inside == 2; })) ++met;
      },
      {.concurrent = true});
  rig.flood(1);
  rig.finish();
  CHECK(met == 2);
}

TEST_CASE("batch mode waits for batch_bytes or linger, and zero-copy mode for neither") {
  Rig<> rig({.batch_bytes = 10 * sizeof(Item), .linger = 1h}, Grid{});
  rig.ledger.listen_to(rig.channel);
  rig.flood(9);
  rig.producers.wait();
  if (in_batch_mode()) {
    std::this_thread::sleep_for(20ms);  // Time for a wrong copy to arrive.
    CHECK(rig.channel.stats().delivered == 0);
  } else {
    CHECK(eventually([&] { return rig.channel.stats().delivered == 9; }));
  }
  rig.flood(1, Path::plain, 9);
  CHECK(eventually([&] { return rig.channel.stats().delivered == 10; }));
}

TEST_CASE("a full ring does not wait for linger") {
  Rig<>({.capacity_bytes = 2048, .batch_bytes = 2048, .linger = 1h},
        scaled(Grid{2, 45}, Grid{2, 2}))
      .check_round_trip(100, any_path());
}

TEST_CASE("stats show progress and a full ring while a callback is busy") {
  Rig<> rig({.capacity_bytes = 1024 * sizeof(Item)}, Grid{});
  const Flag go_on;
  rig.channel.subscribe([&](const Item& item) {
    if (item.parts[1] == 2000) go_on.await();
  });
  rig.flood(4000);
  CHECK(eventually([&] {
    const Stats now = rig.channel.stats();
    return now.fill == 1.0 && now.delivered > 1800;
  }));
  go_on.raise();
  CHECK(rig.finish() == Stats{.delivered = 4000});
}

TEST_CASE("while the consumer keeps up, no push finds the gate closed" *
          doctest::test_suite("cpu-only")) {
  using namespace hoststream::detail;
  // The gate is held back by the records of the small ring, and by the tickets of the large one.
  for (const std::size_t capacity_bytes : {256, 4 << 20}) {
    Channel<int> channel(under_test({.capacity_bytes = capacity_bytes}));
    channel.subscribe([](int) {});
    const Writer<int> out = channel.writer();
    const DeviceControl& control = control_behind(out.handle());
    u32 closed = 0;
    for (u32 push = 0; push < 3 * window; ++push) {
      closed += within(control.cursor + step(1), control.gate) &&
                        not_after(ticket(control.cursor), control.reach)
                    ? 0
                    : 1;
      out.push(0);
      if (push % 8 == 0) channel.drain();
    }
    CHECK(closed == 0);
  }
}

TEST_SUITE_END();
