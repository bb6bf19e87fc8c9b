#include <stdexcept>

#include "support/samples.cuh"

using std::logic_error;

TEST_SUITE_BEGIN("misuse");

TEST_CASE("finish and drain throw in a callback instead of waiting for themselves") {
  Rig<> rig({}, Grid{});
  std::string from_drain;
  rig.channel.subscribe([&](const Item&) {
    from_drain = thrown<logic_error>([&] { rig.channel.drain(); });
    rig.channel.finish();
  });
  rig.flood(1);
  CHECK_SAYS(thrown<logic_error>([&] { rig.finish(); }), "finish was called from one of");
  CHECK_SAYS(from_drain, "drain was called from one of");
}

TEST_CASE("the only pull consumer cannot drain or finish early, and loses nothing by trying") {
  Rig<> rig({.capacity_bytes = 4096, .stall_timeout = 50ms, .on_stall = [](const auto&) {}},
            Grid{});
  SUBCASE("before it has received") {}
  SUBCASE("after it has received") { CHECK(rig.channel.receive(0s).timed_out()); }
  const u32 each = scaled(1000, 100);  // On the GPU, the kernel is still waiting for room.
  rig.flood(each);
  CHECK_SAYS(thrown<logic_error>([&] { rig.producers.drain(rig.channel); }), "drain cannot");
  CHECK_SAYS(thrown<logic_error>([&] { rig.finish(); }), "receive until the end");
  rig.receive_all();
  CHECK(rig.finish() == Stats{.delivered = each});
}

TEST_CASE("subscribe throws once it could miss a record, and does not mix with receive") {
  Channel<Item> channel(under_test());
  const auto subscribe = [&] { channel.subscribe([](const Item&) {}); };
  SUBCASE("after writer") {
    std::ignore = channel.writer();
    CHECK_SAYS(thrown<logic_error>(subscribe), "too late");
  }
  SUBCASE("after receive") {
    std::ignore = channel.receive(0s);
    CHECK_SAYS(thrown<logic_error>(subscribe), "cannot be mixed");
  }
  SUBCASE("before receive") {
    subscribe();
    CHECK_SAYS(thrown<logic_error>([&] { return channel.receive(0s); }), "cannot be mixed");
  }
}

TEST_CASE("a writer used after finish is cancelled, and reaches no other channel") {
  const Path path = any_path();
  Producers late;
  const Answers answers(crowd());
  const auto check_cancelled = [&](Writer<Item> out) {
    late.launch(crowd(), Flood<>{out, answers, 5, path, 1000});
    late.wait();
    CHECK(answers.total().cancelled == crowd().size());
    CHECK(answers.total().ok == 0);
  };
  Writer<Item> old;
  check_cancelled(old);
  {
    Channel<Item> channel(under_test());
    old = channel.writer();
    channel.finish();
    check_cancelled(old);
    CHECK(channel.stats() == Stats{.discarded = crowd().size()});
  }
  Rig<> next;
  check_cancelled(old);
  next.check_round_trip(5, path);
}

TEST_CASE("finish says so if a producer was still pushing") {
  Rig<> rig({}, Grid{});
  rig.ledger.listen_to(rig.channel);
  const u64 handle = rig.channel.writer().handle();
  const Flag claimed;
  rig.producers.launch(
      Grid{}, BODY {
        const OpenClaim never_committed(handle);
        claimed.raise();
      });
  REQUIRE(eventually([&] { return claimed.raised(); }));
  CHECK_SAYS(thrown<logic_error>([&] { rig.channel.finish(); }), "still pushing");
  CHECK_FALSE(rig.channel.stats().exact);
}

TEST_CASE("a push that finish has stepped over is reported, and keeps its ring until it is done") {
  hoststream::trim_cache();
  Producers producers;
  Producers others;
  const Flag claimed;
  const Flag go_on;
  // Without this, a failure below would hang in the wait for the kernel, and never be shown.
  const std::shared_ptr<void> at_exit(nullptr, [&](void*) { go_on.raise(); });
  {
    Channel<Item> channel(under_test());
    channel.subscribe([](const Item&) {});
    const auto out = channel.writer();
    producers.launch(
        Grid{}, BODY {
          const OpenClaim slow(out.handle());
          out.push(Item{});
          claimed.raise();
          go_on.await();
          slow.commit();
        });
    REQUIRE(eventually([&] { return claimed.raised(); }));
    CHECK_SAYS(thrown<logic_error>([&] { others.finish(channel); }), "still pushing");
  }
  CHECK(hoststream::trim_cache() == 0);
  go_on.raise();
  producers.wait();
  CHECK(hoststream::trim_cache() > 4 << 20);
}

TEST_CASE("a corrupt commit word fails the channel") {
  Rig<> rig({}, Grid{});
  rig.ledger.listen_to(rig.channel);
  const u64 handle = rig.channel.writer().handle();
  rig.producers.launch(
      Grid{}, BODY {
        using namespace hoststream::detail;
        const OpenClaim open(handle);
        store<Scope::system>(open.ring().commit_word(0), CommitWord::of(0, 5, 1, 0).bits);
      });
  CHECK_SAYS(thrown<hoststream::Error>([&] { rig.finish(); }), "corrupt");
  CHECK(rig.ledger.count == 0);
  CHECK_FALSE(rig.channel.stats().exact);
}

TEST_CASE("a writer of the wrong record size fails the channel") {
  Rig<> rig({}, Grid{});
  rig.ledger.listen_to(rig.channel);
  const u64 handle = rig.channel.writer().handle();
  auto* result = mapped<PushResult>();
  rig.producers.launch(Grid{}, BODY { *result = Writer<u32>(handle).push(1); });
  const std::string said = thrown<logic_error>([&] { rig.finish(); });
  CHECK_SAYS(said, "records of 4 bytes");
  CHECK_SAYS(said, "records of 16 bytes");
  CHECK(*result == PushResult::cancelled);
}

TEST_CASE("a moved channel goes on working, and the moved-from one refuses") {
  Rig<> rig({}, Grid{});
  rig.ledger.listen_to(rig.channel);
  rig.flood(1000);
  Channel<Item> moved(under_test());
  moved = std::move(rig.channel);
  rig.channel.cancel();  // NOLINT(bugprone-use-after-move): that is the test
  CHECK(rig.channel.stats() == Stats{});
  CHECK_SAYS(thrown<logic_error>([&] { rig.channel.finish(); }), "moved from");
  CHECK(rig.producers.finish(moved).delivered == 1000);
}

TEST_CASE("a CPU channel takes no stream") {
  Channel<Item> channel({.backend = hoststream::Backend::cpu});
  CHECK_SAYS(thrown<logic_error>([&] { channel.finish(nullptr); }), "CPU backend has no streams");
  CHECK(channel.finish() == Stats{});
}

TEST_SUITE_END();
