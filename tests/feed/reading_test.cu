#include <set>

#include "support/relay.cuh"

TEST_SUITE_BEGIN("feed-reading");

TEST_CASE_TEMPLATE("fed records of any size arrive whole and in order", T, Sample<1>, Sample<3>,
                   Sample<12>, Sample<16>, Sample<4096>) {
  const Reading reading = either_reading();
  for (const std::size_t records : {1, 300}) {
    CAPTURE(records);
    Relay<T> relay({.capacity_bytes = records * sizeof(T), .partitions = 2});
    CHECK(relay.feed.capacity() == records);
    relay.ledger.listen_to(relay.channel);
    relay.echo(reading);
    const u32 each = sizeof(T) > 64 || light_run() ? 40 : 1000;
    relay.write_all(each);
    relay.check_echoed(each);
  }
}

TEST_CASE("a record is answered before the next one is written") {
  Relay<> relay;
  relay.ledger.listen_to(relay.channel);
  relay.echo(either_reading());
  for (u32 i = 0; i < 20; ++i) {
    REQUIRE(relay.feed.write(Item::make(0, i)));
    REQUIRE(eventually([&] { return relay.channel.stats().delivered == i + 1; }));
  }
  relay.check_echoed(20);
}

TEST_CASE("a callback may write the next record") {
  Relay<> relay;
  relay.channel.subscribe([&](const Item& item) {
    relay.ledger.see(item);
    if (relay.ledger.count == 300) return relay.feed.close();
    relay.feed.write(Item::make(0, relay.ledger.count));
  });
  relay.feed.write(Item::make(0, 0));
  relay.echo();
  relay.finish();
  relay.ledger.check_complete(300);
}

TEST_CASE("timed and non-blocking writes take what fits, and say so") {
  Relay<> relay({.capacity_bytes = 10 * sizeof(Item)});
  const std::vector<Item> items = relay.samples(14);
  CHECK(relay.feed.try_write(std::span(items).first(4)));
  const WriteResult partial = relay.feed.try_write(std::span(items).subspan(4));
  CHECK(partial.count == 6);
  CHECK(partial.timed_out);
  CHECK_FALSE(partial.stopped);
  CHECK(relay.feed.write_for(2ms, items[10]).timed_out);
  CHECK(relay.feed.reserve_for(0s, 1).timed_out());
  CHECK(relay.feed.try_write(std::span<const Item>()));
  CHECK(relay.feed.stats() == FeedStats{.written = 10});

  relay.ledger.listen_to(relay.channel);
  relay.echo();
  CHECK(relay.feed.write_for(60s, std::span(items).subspan(10)).count == 4);
  relay.check_echoed(14);
}

TEST_CASE("a reservation is filled in place, and publishes only what is committed") {
  Relay<> relay({.capacity_bytes = 50 * sizeof(Item)});
  relay.ledger.listen_to(relay.channel);
  relay.echo();
  for (u32 next = 0, turn = 0; next < 700; ++turn) {
    hoststream::Reservation<Item> room = relay.feed.reserve(std::min(700 - next, 1 + turn % 70));
    REQUIRE(room.size() >= 1);
    REQUIRE(room.size() <= 50);
    for (u32 i = 0; i < room.size(); ++i) room[i] = Item::make(0, next + i);
    if (turn % 5 == 0) continue;
    const std::size_t kept = room.size() - turn % 2;
    room.commit(kept);
    CHECK_FALSE(static_cast<bool>(room));
    next += kept;
  }
  relay.check_echoed(700);
}

TEST_CASE("the threads that share a partition each get other records") {
  Relay<> relay({.capacity_bytes = 64 * sizeof(Item)});
  std::set<u32> seen;
  relay.channel.subscribe([&](const Item& item) { seen.insert(item.parts[1]); });
  const auto in = relay.feed.reader();
  const auto out = relay.channel.writer();
  relay.producers.launch(
      crowd(), BODY {
        for (Item item; in.read(item);) out.push(item);
      });
  relay.write_all(1500);
  relay.feed.close();
  CHECK(relay.finish().delivered == 1500);
  CHECK(seen.size() == 1500);
}

TEST_CASE("threads read on their own and as a block by turns") {
  Relay<> relay;
  relay.ledger.listen_to(relay.channel);
  const Grid grid{1, scaled(70U, 3U)};
  relay.write_all(20 * (grid.size() + 1));
  const auto in = relay.feed.reader();
  relay.producers.launch(
      grid, BODY {
        Item item;
        for (int round = 0; round < 20 && in.read(item) && in.read(t, &t.stage<Item>(), 1);)
          ++round;
      });
  relay.finish();
  CHECK(relay.feed.stats().read == 20 * (grid.size() + 1));
}

TEST_CASE("writers of one partition take turns, and none starves") {
  constexpr u32 writers = 3;
  Relay<> relay({.capacity_bytes = 16 * sizeof(Item)});
  Ledger<> ledger(Grid{writers, 1});
  ledger.listen_to(relay.channel);
  relay.echo();
  std::atomic<u32> satisfied{0};
  {
    std::vector<std::jthread> threads(writers);
    for (u32 w = 0; w < writers; ++w) {
      threads[w] = std::jthread([&, w] {
        for (u32 turn = 0; satisfied < writers; ++turn) {
          relay.feed.write(relay.samples(25, w, turn * 25));
          if (turn == 10) ++satisfied;
        }
      });
    }
  }
  relay.feed.close();
  CHECK(relay.finish().delivered == relay.feed.stats().written);
  ledger.check_gapless();
}

TEST_CASE("try_read tells an empty feed from one that has ended") {
  Relay<> relay;
  auto* results = mapped<ReadResult>(2);
  const auto in = relay.feed.reader();
  const auto look = [&](u32 count, bool ended) {
    relay.producers.launch(
        Grid{1, 3}, BODY {
          Item item;
          if (t.rank == 0) results[0] = in.try_read(item);
          const ReadResult got = in.try_read(t, &t.stage<Item>(), 1);
          if (t.rank == 2) results[1] = got;
        });
    relay.producers.wait();
    for (const ReadResult& result : {results[0], results[1]}) {
      CHECK(result.count == count);
      CHECK(result.ended == ended);
      CHECK_FALSE(result.stopped);
    }
  };
  look(0, false);
  relay.feed.write(relay.samples(4));
  look(1, false);
  relay.feed.close();
  look(1, false);
  look(0, true);
}

TEST_CASE("launch after launch reads a whole ring, without a channel") {
  Producers producers;
  Feed<u32> feed(on_its_own({.capacity_bytes = 100 * sizeof(u32)}));
  u64* wrong = mapped<u64>();
  const u64 handle = feed.reader().handle();
  std::vector<u32> numbers(100);
  for (u32 first = 0; first < 1000; first += 100) {
    std::iota(numbers.begin(), numbers.end(), first);
    REQUIRE(feed.try_write(numbers));
    producers.launch(
        Grid{}, BODY {
          const Reader<u32> in(handle);
          for (u32 i = 0, number = 0; i < 100; ++i)
            *wrong += !in.read(number) || number != first + i;
        });
    producers.wait();
  }
  CHECK(feed.finish() == FeedStats{1000, 1000});
  CHECK(*wrong == 0);
}

TEST_CASE("a reader sees what the host wrote before the record") {
  Relay<> relay({.capacity_bytes = sizeof(Item)});
  u32* tensor = mapped<u32>(500);
  relay.ledger.listen_to(relay.channel);
  const auto in = relay.feed.reader();
  const auto out = relay.channel.writer();
  relay.producers.launch(
      Grid{}, BODY {
        for (Item item; in.read(item);) out.push(Item::make(0, tensor[item.parts[1]] - 1));
      });
  for (u32 i = 0; i < 500; ++i) {
    tensor[i] = i + 1;
    relay.feed.write(Item::make(0, i));
  }
  relay.check_echoed(500);
}

TEST_CASE("seeded feeds of any shape lose nothing, or count it after a stop") {
  for (u32 seed = 0; seed < 25; ++seed) {
    CAPTURE(seed);
    Relay<> relay({.capacity_bytes = (1 + mix(seed, 0) % 500) * sizeof(Item),
                   .partitions = static_cast<int>(1 + mix(seed, 1) % 3)},
                  {.capacity_bytes = sizeof(Item) << mix(seed, 2) % 10});
    const u64 stop_at = mix(seed, 3) % 1200;
    relay.channel.subscribe([&](const Item& item) {
      relay.ledger.see(item);
      if (relay.ledger.count == stop_at) relay.channel.request_stop();
    });
    relay.echo(static_cast<Reading>(mix(seed, 4) % 2));
    u64 written = 0;
    for (int p = 0; p < relay.feed.partitions(); ++p) {
      written += relay.feed.write(relay.samples(400, p), p).count;
    }
    relay.feed.close();
    const u64 delivered = relay.finish().delivered;
    CHECK(delivered == relay.feed.stats().read);
    CHECK(relay.feed.stats().written == written);
    CHECK((relay.ledger.count >= stop_at || relay.ledger.count == 400 * relay.grid.blocks));
    relay.ledger.check_gapless();
  }
}

TEST_SUITE_END();
