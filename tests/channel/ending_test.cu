#include <csignal>
#include <optional>
#include <stdexcept>

#include "support/samples.cuh"

namespace {

/// A callback that keeps the ring full until the channel is cancelled.
void dawdle(const Item& /*item*/) { std::this_thread::sleep_for(1ms); }

bool fills_up(const Channel<Item>& channel) {
  return eventually([&] { return channel.stats().fill > 0.9; });
}

/// Opens a claim that lasts until `hold` is raised, and returns the address of its ring.
u64 hold_claim(Channel<Item>& channel, Producers& producers, Flag hold) {
  auto* const address = mapped<u64>();
  const u64 handle = channel.writer().handle();
  const Flag claimed;
  producers.launch(
      Grid{}, BODY {
        const OpenClaim open(handle);
        *address = reinterpret_cast<u64>(open.ring().data);
        claimed.raise();
        hold.await();
        open.commit();
      });
  REQUIRE(eventually([&] { return claimed.raised(); }));
  return *address;
}

Channel<Item>* signalled = nullptr;

}  // namespace

TEST_SUITE_BEGIN("ending");

TEST_CASE("request_stop ends an endless kernel, and all that it pushed is delivered") {
  const Path path = any_path();
  Rig<> rig({.capacity_bytes = 64 << 10, .partitions = 2});
  rig.channel.subscribe([&](const Item& item) {
    rig.ledger.see(item);
    if (rig.ledger.count == 20'000) rig.channel.request_stop();
  });
  rig.flood(until_stopped, path);
  const Stats stats = rig.finish();
  CHECK(stats == Stats{.delivered = rig.answers.total().ok});
  CHECK(rig.answers.total().cancelled == 0);
  rig.ledger.check_gapless();
}

TEST_CASE("stats tell of a cancel or a failure before the channel is closed") {
  Rig<> rig;
  rig.channel.subscribe([](const Item&) { throw std::range_error("no"); });
  CHECK(rig.channel.stats() == Stats{});
  rig.flood();
  CHECK(eventually([&] { return rig.channel.stats().cancelled; }));
  CHECK(rig.channel.stats().failed);
  CHECK(thrown<std::range_error>([&] { rig.finish(); }) == "no");

  Channel<int> cancelled(under_test());
  cancelled.cancel();
  CHECK(cancelled.finish() == Stats{.cancelled = true});

  Channel<int> complete(under_test());
  complete.finish();
  complete.cancel();
  CHECK(complete.stats() == Stats{});
}

TEST_CASE("drain_for gives up while a callback is held, and can be tried again") {
  Rig<> rig({}, Grid{});
  std::atomic<bool> held{true};
  rig.channel.subscribe([&](const Item&) { held.wait(true); });
  rig.flood(1);
  CHECK(eventually([&] { return rig.channel.stats().fill > 0; }));
  CHECK_FALSE(rig.channel.drain_for(20ms));
  held = false;
  held.notify_all();
  CHECK(rig.channel.drain_for(60s));
  CHECK(rig.channel.stats().delivered == 1);
  rig.finish();
}

TEST_CASE("a stall's cancel may be kept, also beyond its channel") {
  std::function<void()> kept;
  std::atomic<bool> told{false};
  const auto keep = [&](const hoststream::Stall& stall) {
    if (!told) kept = stall.cancel;
    told = true;
  };
  {
    Rig<> rig({.capacity_bytes = 4096, .stall_timeout = 20ms, .on_stall = keep});
    rig.flood();
    REQUIRE(eventually([&] { return told.load(); }));
    kept();
    CHECK(rig.finish().cancelled);
  }
  kept();
}

TEST_CASE("a group gets one answer from stop_requested") {
  Rig<> rig;
  rig.ledger.listen_to(rig.channel);
  const auto out = rig.channel.writer();
  u32* rounds = mapped<u32>(rig.grid.size());
  rig.producers.launch(
      rig.grid, BODY {
        u32 round = 0;
        for (; !out.stop_requested(t); ++round) out.push(Item::make(t.index, round));
        rounds[t.index] = round;
      });
  REQUIRE(eventually([&] { return rig.channel.stats().delivered > 1000; }));
  rig.channel.request_stop();
  rig.finish();
  u32 disagreed = 0;
  for (u32 i = 0; i < rig.grid.size(); ++i) {
    disagreed += rounds[i] != rounds[i - i % rig.grid.threads] ? 1 : 0;
  }
  CHECK(disagreed == 0);
}

TEST_CASE("a kernel that starts after a stop sees it at its first look") {
  Rig<> rig({}, Grid{});
  rig.channel.request_stop();
  rig.flood();
  CHECK(rig.finish().delivered == 0);
}

TEST_CASE("cancel frees producers that wait on a full ring, and the counts add up") {
  const Path path = any_path();
  for (const Overflow overflow : {Overflow::block, Overflow::drop}) {
    Rig<> rig({.capacity_bytes = 16 << 10, .overflow = overflow});
    rig.channel.subscribe(dawdle);
    rig.flood(until_stopped - 1, path);  // Only the answer to a push ends it.
    REQUIRE(fills_up(rig.channel));
    rig.channel.cancel();
    const Stats stats = rig.finish();
    rig.answers.check_against(stats);
    CHECK(stats.discarded > 0);
    CHECK(rig.answers.total().cancelled == rig.grid.size());
    CHECK(rig.finish() == stats);
  }
}

TEST_CASE("a slow producer learns of a cancel long before the ring is full") {
  Rig<> rig({}, Grid{});
  const auto out = rig.channel.writer();
  const Flag started;
  rig.producers.launch(
      Grid{}, BODY {
        while (out.push(Item::make(0, 0)) == PushResult::ok) {
          started.raise();
          hoststream::detail::pause(1'000'000);
        }
      });
  REQUIRE(eventually([&] { return started.raised(); }));
  rig.channel.cancel();
  CHECK(rig.finish().discarded < 1000);
}

TEST_CASE("no callback follows a cancel from a callback") {
  Rig<> rig;
  u64 calls = 0;
  rig.channel.subscribe([&](const Item&) {
    if (++calls == 1234) rig.channel.cancel();
  });
  rig.flood();
  const Stats stats = rig.finish();
  CHECK(calls == 1234);
  CHECK(stats.delivered == 1234);
  rig.answers.check_against(stats);
}

TEST_CASE("drain returns after a cancel, with the rest counted") {
  Rig<> rig({.capacity_bytes = 16 << 10});
  rig.channel.subscribe(dawdle);
  rig.flood();
  REQUIRE(fills_up(rig.channel));
  rig.channel.cancel();
  rig.producers.drain(rig.channel);
  rig.answers.check_against(rig.channel.stats());
}

TEST_CASE("a callback that throws frees the producers, and finish rethrows each time") {
  const Path path = any_path();
  Rig<> rig({.capacity_bytes = 16 << 10, .partitions = 2});
  u64 calls = 0;
  std::optional<Stats> at_end;
  rig.channel.subscribe(
      [&](const Item&) {
        if (++calls == 1000) throw std::range_error("from the callback");
      },
      {.on_end = [&](const Stats& stats) { at_end = stats; }});
  rig.flood(until_stopped - 1, path);
  CHECK_THROWS_AS(rig.producers.drain(rig.channel), std::range_error);
  CHECK_THROWS_AS(rig.finish(), std::range_error);
  CHECK_THROWS_AS(rig.finish(), std::range_error);
  CHECK(calls == 1000);
  CHECK(rig.channel.stats().delivered == 999);
  CHECK(at_end == rig.channel.stats());
  rig.answers.check_against(rig.channel.stats());
}

TEST_CASE("finish rethrows from on_end, and the other subscribers still hear of the end") {
  Channel<Item> channel(under_test());
  bool heard = false;
  channel.subscribe(dawdle, {.on_end = [](const Stats&) { throw std::range_error("at the end"); }});
  channel.subscribe(dawdle, {.on_end = [&](const Stats&) { heard = true; }});
  CHECK_THROWS_AS(channel.finish(), std::range_error);
  CHECK(heard);
}

TEST_CASE("finish_for gives up while work remains, and can be repeated") {
  Rig<> rig({}, Grid{});
  const Flag go_on;
  rig.channel.subscribe([&](const Item&) { go_on.await(); });
  rig.flood(3);
  rig.producers.wait();
  CHECK_FALSE(rig.channel.finish_for(5ms, rig.producers.streams()).has_value());
  go_on.raise();
  CHECK(rig.channel.finish_for(std::chrono::hours::max()) == Stats{.delivered = 3});
}

TEST_CASE("a channel destroyed during unwinding frees its kernel, whose ring is not reused") {
  const Path path = any_path();
  const hoststream::Options options{.capacity_bytes = 16 << 10};
  // The next channel's kernel is this one too, so that it is loaded.
  Producers producers;
  const Answers answers(crowd());
  std::atomic<int> running{0};
  try {
    Channel<Item> channel(under_test(options));
    channel.subscribe([&](const Item& item) {
      ++running;
      dawdle(item);
      --running;
    });
    producers.launch(crowd(), Flood<>{channel.writer(), answers, until_stopped - 1, path});
    REQUIRE(fills_up(channel));
    throw std::range_error("unwinding");
  } catch (const std::range_error&) {
    CHECK(running == 0);
  }
  Rig<>(options).check_round_trip(10, path);
  producers.wait();
  CHECK(answers.total().cancelled == crowd().size());
}

TEST_CASE("a ring is not reused while a claim on it is open") {
  const hoststream::Options options{.capacity_bytes = 2048, .partitions = 5};
  hoststream::trim_cache();
  const Flag go_on;
  Producers first;
  Producers second;
  std::optional<Channel<Item>> a(under_test(options));
  const u64 ring_a = hold_claim(*a, first, go_on);
  a.reset();
  Channel<Item> b(under_test(options));
  CHECK(hold_claim(b, second, go_on) != ring_a);

  go_on.raise();
  first.wait();
  Channel<Item> c(under_test(options));
  CHECK(hold_claim(c, first, go_on) == ring_a);
  first.wait();
  second.wait();
}

TEST_CASE("no callback runs after the destructor, which calls on_end") {
  std::atomic<bool> destroyed{false};
  std::atomic<int> late{0};
  int ends = 0;
  const auto captured = std::make_shared<int>();
  {
    Rig<> rig({.capacity_bytes = 16 << 10});
    rig.channel.subscribe(
        [&, captured](const Item& item) {
          dawdle(item);
          if (destroyed) ++late;
        },
        {.on_end = [&](const Stats&) { ++ends; }});
    rig.flood();
    REQUIRE(fills_up(rig.channel));
  }
  destroyed = true;
  CHECK(captured.use_count() == 1);
  CHECK(late == 0);
  CHECK(ends == 1);
}

TEST_CASE("a callback may destroy its own channel") {
  Producers producers;
  auto channel = std::make_unique<Channel<Item>>(under_test({.partitions = 2}));
  const Flag launched;
  std::atomic<int> calls{0};
  channel->subscribe([&](const Item&) {
    launched.await();
    channel.reset();
    ++calls;
  });
  producers.launch(crowd(), Flood<>{channel->writer(), Answers(crowd())});
  launched.raise();
  producers.wait();
  CHECK(eventually([&] { return calls == 1; }));
}

TEST_CASE("a signal handler may stop and cancel") {
  Rig<> rig;
  rig.ledger.listen_to(rig.channel);
  signalled = &rig.channel;
  SUBCASE("stop") {
    std::signal(SIGUSR1, [](int) { signalled->request_stop(); });
  }
  SUBCASE("cancel") {
    std::signal(SIGUSR1, [](int) { signalled->cancel(); });
  }
  rig.flood();
  std::raise(SIGUSR1);
  rig.answers.check_against(rig.finish());
}

TEST_SUITE_END();
