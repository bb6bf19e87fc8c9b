// A kernel in slices: what it is told, and when the launches end.
#include <cmath>

#include "support/slices.cuh"
#include "support/stall_log.hpp"

namespace {

/// Each thread pushes numbered samples until it is told to leave, and remembers how far it got.
struct CountOn {
  Writer<Item> out;
  u32* next;
  u32* last_launches;
  bool as_a_block = false;
  u32 goal = until_stopped;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    u32 number = next[t.index];
    while (number < goal && !(as_a_block ? out.stop_requested(t) : out.stop_requested())) {
      out.push(Item::make(t.index, number++));
      hoststream::detail::pause(2000);
    }
    next[t.index] = number;
    if (!out.paused()) ++last_launches[t.index];
  }
};

struct Counters : Rig<> {
  explicit Counters(const hoststream::Options& options = {})
      : Rig(options, scaled(Grid{4, 70}, Grid{2, 2})) {}

  [[nodiscard]] CountOn body() { return {channel.writer(), next, last_launches}; }
  void check_ended_once() {
    const Stats stats = channel.finish();
    CHECK(stats == Stats{.delivered = std::accumulate(next, next + grid.size(), u64{0})});
    ledger.check_gapless();
    CHECK(std::count(last_launches, last_launches + grid.size(), 1) == grid.size());
  }

  u32* next = mapped<u32>(grid.size());
  u32* last_launches = mapped<u32>(grid.size());
  Counter slices;
};

struct Nothing {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {}
};

/// Reads one feed to its end, and only then another.
struct ReadInTurn {
  Reader<Item> first;
  Reader<Item> second;
  Writer<Item> out;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (Echo<>::pass_on(t, first, out, Reading::by_thread).paused) return;
    Echo<>::pass_on(t, second, out, Reading::by_thread);
  }
};

/// Never waits for a record, and pays no heed to the feed's end.
struct Poll {
  Reader<Item> in;
  Writer<Item> out;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    while (!out.stop_requested()) {
      if (Item item; in.try_read(item)) out.push(item);
    }
  }
};

/// Takes so long for each record that every push asks the host for a cancel.
struct SlowEcho {
  Reader<Item> in;
  Writer<Item> out;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    using namespace hoststream::detail;
    for (Item item; in.read(item); out.push(item)) {
      const u64 start = steady_clock();
      while (steady_clock() - start < 1'500'000) pause(1000);
    }
  }
};

}  // namespace

TEST_SUITE_BEGIN("resident");

TEST_CASE("slices end under heavy input, and no fed record is lost or doubled") {
  const Reading reading = either_reading();
  SlicedRelay relay({.capacity_bytes = 4096}, {.capacity_bytes = 4096});
  relay.ledger.listen_to(relay.channel);
  relay.start(reading, 200us);
  while (relay.slices.value() < 30) relay.write(1000);
  relay.check_answered();
}

TEST_CASE("slices end without any input, and the kernel still answers") {
  const Reading reading = either_reading();
  SlicedRelay relay({.partitions = 2});
  relay.ledger.listen_to(relay.channel);
  relay.start(reading);
  for (int round = 0; round < 3; ++round) {
    CHECK(relay.slices.eventually_rises_by(3));
    relay.ask();
  }
  relay.check_answered();
}

TEST_CASE("slices end, and a stop is seen, when each record takes long") {
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  relay.write(100'000);
  const SlowEcho body{relay.feed.reader(), relay.channel.writer()};
  const Resident resident = in_slices(relay.channel, Grid{}, body, relay.slices);
  CHECK(relay.slices.eventually_rises_by(10));
  relay.channel.request_stop();
  CHECK(relay.channel.finish_for(10s).has_value());
}

TEST_CASE("the launch function lives for as long as the Resident") {
  Channel<Item> channel(under_test());
  auto owned = std::make_shared<int>();
  const std::weak_ptr<int> watched = owned;
  {
    const Resident resident(channel, [kept = std::move(owned)](CUstream_st* stream) {
      launch_on(stream, Grid{}, Nothing{});
    });
    channel.finish();
    CHECK_FALSE(watched.expired());
  }
  CHECK(watched.expired());
}

TEST_CASE("every partition's reader sees the feed's end in the same, last launch") {
  SlicedRelay relay({.partitions = 3}, {.capacity_bytes = 256});
  // Two partitions are empty from the start, and the third takes many slices.
  relay.channel.subscribe([&](const Item& item) {
    relay.ledger.see(item);
    std::this_thread::sleep_for(20us);
  });
  relay.write(1000);
  SUBCASE("the feed is closed first") {
    relay.feed.close();
    relay.start(Reading::by_block, 200us);
  }
  SUBCASE("the Resident is made first") { relay.start(Reading::by_block, 200us); }
  relay.check_answered();
  CHECK(relay.slices.value() > 3);
}

TEST_CASE("a feed that is destroyed is read to its end, and that ends the channel") {
  SlicedRelay relay;
  relay.start();
  relay.write(100);
  {
    const Feed<Item> destroyed = std::move(relay.feed);
  }
  relay.receive_all();
  relay.ledger.check_complete(100);
  relay.check_endings(1, 0);
}

TEST_CASE("every reader sees a stop in the same, last launch, and writers see it at once") {
  SlicedRelay relay({.partitions = 3});
  relay.ledger.listen_to(relay.channel);
  SUBCASE("during a long slice") {
    relay.start(Reading::by_block, 1s);
    relay.ask();
    relay.channel.request_stop();
  }
  SUBCASE("before the first slice") {
    relay.channel.request_stop();
    relay.start();
  }
  CHECK(relay.feed.write(Item{}).stopped);
  CHECK(relay.channel.finish() == Stats{.delivered = relay.written});
  relay.check_endings(0, 1);
}

TEST_CASE("stop_requested ends each slice, and paused is false in only the last") {
  Counters rig;
  rig.ledger.listen_to(rig.channel);
  CountOn body = rig.body();
  SUBCASE("each thread asks") {}
  SUBCASE("a block asks") { body.as_a_block = true; }
  const Resident resident = in_slices(rig.channel, rig.grid, body, rig.slices, 500us);
  CHECK(rig.slices.eventually_rises_by(10));
  rig.channel.request_stop();
  rig.check_ended_once();
}

TEST_CASE("without a Resident, nothing is ever paused") {
  Counters rig;
  rig.ledger.listen_to(rig.channel);
  rig.producers.launch(rig.grid, rig.body());
  rig.channel.request_stop();
  rig.producers.wait();
  rig.check_ended_once();
}

TEST_CASE("a kernel that returns by itself is not launched again, and ends the channel") {
  Counters rig;
  CountOn body = rig.body();
  body.goal = 2000;
  const Resident resident = in_slices(rig.channel, rig.grid, body, rig.slices, 200us);
  rig.receive_all();
  rig.ledger.check_complete(2000);
  CHECK(rig.slices.value() > 1);
  CHECK_FALSE(rig.channel.finish(rig.producers.streams()).failed);
}

TEST_CASE("a kernel that returns and leaves its feed unread fails the writer") {
  SlicedRelay relay({.capacity_bytes = 256});
  relay.write(1);
  const Resident resident = in_slices(relay.channel, Grid{}, Nothing{}, relay.slices);
  CHECK_SAYS(thrown<hoststream::Error>([&] { relay.feed.write(relay.samples(1000)); }), "ended");
  CHECK_SAYS(thrown<hoststream::Error>([&] { relay.channel.finish(); }), "unread");
  CHECK(relay.slices.value() == 1);
}

TEST_CASE("one feed may end long before another") {
  SlicedRelay relay;
  Feed<Item> settings(relay.channel);
  relay.ledger.listen_to(relay.channel);
  const ReadInTurn body{settings.reader(), relay.feed.reader(), relay.channel.writer()};
  const Resident resident = in_slices(relay.channel, Grid{}, body, relay.slices);
  settings.write(relay.samples(relay.written = 5));
  settings.close();
  relay.ask();
  CHECK(relay.slices.eventually_rises_by(3));
  relay.ask();
  relay.feed.finish();
  relay.ledger.check_complete(25);
}

TEST_CASE("the feeds' end also ends a kernel that only asks stop_requested") {
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  const Resident resident =
      in_slices(relay.channel, Grid{}, Poll{relay.feed.reader(), relay.channel.writer()});
  relay.write(500);
  relay.feed.finish();
  relay.ledger.check_complete(500);
}

TEST_CASE("a channel that is closed early waits for the last slice") {
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  relay.start();
  CHECK_FALSE(relay.channel.finish_for(20ms).has_value());
  CHECK(relay.slices.eventually_rises_by(3));
  relay.ask();
  relay.check_answered();
}

TEST_CASE("a cancel frees a kernel that waits for room, and no launch follows") {
  Counters rig({.capacity_bytes = 256});
  const Resident resident = in_slices(rig.channel, rig.grid, rig.body(), rig.slices, 1s);
  REQUIRE(eventually([&] { return rig.channel.stats().blocked > 0s && rig.slices.value() != 0; }));
  const u64 slices = rig.slices.value();
  rig.channel.cancel();
  CHECK(rig.channel.finish().cancelled);
  CHECK(rig.slices.value() == slices);
}

TEST_CASE("a launch function that throws fails the channel") {
  SlicedRelay relay({.capacity_bytes = 256});
  const Resident resident(relay.channel, [](CUstream_st*) { throw std::range_error("no launch"); });
  CHECK_THROWS_AS(relay.feed.write(relay.samples(1000)), std::range_error);
  CHECK_THROWS_AS(relay.channel.finish(), std::range_error);
}

TEST_CASE("the destructor lets the kernel read all that was written") {
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  relay.start();
  relay.write(20'000);
  relay.resident.reset();
  relay.check_endings(1, 0);
  relay.check_answered();
}

TEST_CASE("the destructor waits for as long as the last records are being delivered") {
  Counters rig({.capacity_bytes = 256});
  rig.channel.subscribe([](const Item&) { std::this_thread::sleep_for(10ms); });
  in_slices(rig.channel, Grid{}, Flood<>{rig.channel.writer(), rig.answers, 250});
  CHECK(rig.channel.finish() == Stats{.delivered = 250});
}

TEST_CASE("the destructor stops a kernel that has no feed") {
  Counters rig;
  rig.ledger.listen_to(rig.channel);
  {
    const Resident resident = in_slices(rig.channel, rig.grid, rig.body(), rig.slices);
    CHECK(rig.slices.eventually_rises_by(2));
  }
  rig.check_ended_once();
}

TEST_CASE("the destructor gives up on a kernel that cannot leave, and finish says so") {
  SlicedRelay relay({}, {.capacity_bytes = 256, .stall_timeout = hoststream::forever});
  relay.start();
  relay.write(1000);
  relay.resident.reset();
  CHECK_SAYS(thrown<std::logic_error>([&] { relay.channel.finish(); }), "did not leave");
}

TEST_CASE("a Resident may outlive its channel") {
  Counters rig;
  rig.ledger.listen_to(rig.channel);
  const Resident resident = in_slices(rig.channel, rig.grid, rig.body(), rig.slices);
  CHECK(rig.slices.eventually_rises_by(2));
  {
    const Channel<Item> destroyed = std::move(rig.channel);
  }
  CHECK(rig.ledger.wrong == 0);
}

TEST_CASE("waiting for a sliced kernel with its feed open is a reported stall") {
  StallLog log;
  SlicedRelay relay({}, log.watch({}, StallLog::cancel));
  relay.ledger.listen_to(relay.channel);
  relay.start(Reading::by_block, 100us);
  relay.ask();
  CHECK(relay.channel.finish().cancelled);
  log.expect(hoststream::StallCause::open_feed, "Close the feed first");
}

TEST_CASE("a bad slice, a second Resident and a closed channel are refused") {
  SlicedRelay relay;
  const auto make = [&](hoststream::Seconds slice) {
    in_slices(relay.channel, Grid{}, Nothing{}, {}, slice);
  };
  for (const double seconds : {0.0, -1.0, 2.0, std::nan("")}) {
    CHECK_SAYS(thrown<std::invalid_argument>([&] { make(hoststream::Seconds(seconds)); }),
               "allowed: 0.0001 s to 1 s");
  }
  relay.ledger.listen_to(relay.channel);  // Those have left the set-up open.
  SUBCASE("a second one") {
    relay.start();
    CHECK_SAYS(thrown<std::logic_error>([&] { make(1ms); }), "only one Resident");
    relay.ask();
    relay.check_answered();
  }
  SUBCASE("a closed channel") {
    relay.channel.close();
    CHECK_SAYS(thrown<std::logic_error>([&] { make(1ms); }), "before its channel is closed");
  }
}

TEST_CASE("a launch function that waits for its own channel fails it") {
  Channel<Item> channel(under_test());
  const Resident resident(channel, [&](CUstream_st*) { channel.finish(); });
  CHECK_SAYS(thrown<std::logic_error>([&] { channel.finish(); }), "would wait for itself");
}

TEST_SUITE_END();
