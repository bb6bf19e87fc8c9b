#include <mutex>
#include <optional>

#include "support/readable.hpp"
#include "support/samples.cuh"

using hoststream::Lease;

TEST_SUITE_BEGIN("pull");

TEST_CASE("a pull consumer closes, receives to the end, and finishes") {
  const Path path = any_path();
  Rig<> rig({.capacity_bytes = 16 << 10, .partitions = 3});
  const u32 each = scaled(31, 3001);
  rig.flood(each, path);
  rig.producers.close(rig.channel);
  rig.receive_all();
  CHECK(rig.channel.receive().ended());
  CHECK(rig.finish() == Stats{.delivered = u64{each} * rig.grid.size()});
  rig.ledger.check_complete(each);
}

TEST_CASE("receive times out on a quiet channel") {
  Channel<Item> channel(under_test());
  for (const hoststream::Seconds timeout : {0ms, 2ms, -1ms}) {
    const Lease<Item> nothing = channel.receive(timeout);
    CHECK(nothing.timed_out());
    CHECK_FALSE(nothing.ended());
    CHECK_FALSE(static_cast<bool>(nothing));
    CHECK(nothing.records().empty());
  }
}

TEST_CASE("leases keep their records while later ones are released first") {
  Rig<> rig({.capacity_bytes = 256 * sizeof(Item)}, Grid{});
  rig.flood(3000);
  rig.producers.close(rig.channel);
  for (bool ended = false; !ended;) {
    std::vector<Lease<Item>> held;
    while (true) {  // Until the ring is full of held records.
      Lease<Item> lease = rig.channel.receive(2ms);
      ended = lease.ended();
      if (!lease) break;
      held.push_back(std::move(lease));
    }
    for (const auto& lease : held) {
      for (const Item& item : lease) rig.ledger.see(item);
    }
    if (held.empty()) continue;
    const Item oldest = held.front().records()[0];
    while (held.size() > 1) held.pop_back();
    CHECK(std::memcmp(&oldest, held.front().begin(), sizeof oldest) == 0);
  }
  rig.finish();
  rig.ledger.check_complete(3000);
}

TEST_CASE("several threads receive while another drains and finishes") {
  Rig<> rig({.capacity_bytes = 16 << 10, .partitions = 2});
  std::atomic<u64> received{0};
  const u32 each = scaled(20, 2000);
  {
    const auto receive = [&] {
      while (const auto lease = rig.channel.receive()) received += lease.records().size();
    };
    const std::jthread first(receive);
    const std::jthread second(receive);
    rig.flood(each);
    rig.producers.drain(rig.channel);
    CHECK(rig.channel.stats().delivered == u64{each} * rig.grid.size());
    rig.finish();
  }
  CHECK(received == u64{each} * rig.grid.size());
}

TEST_CASE("a cancel ends a waiting receive, and counts what nobody took") {
  Rig<> rig({}, Grid{});
  rig.flood(100);
  rig.producers.wait();
  const u64 taken = rig.channel.receive().records().size();
  rig.channel.cancel();
  CHECK(rig.channel.receive().ended());
  CHECK(rig.finish() == Stats{.delivered = taken, .discarded = 100 - taken, .cancelled = true});

  Channel<Item> quiet(under_test());
  const std::jthread canceller([&] { quiet.cancel(); });
  CHECK(quiet.receive().ended());
}

TEST_CASE("a lease outlives its channel, and never shows another channel's records") {
  Lease<Item> lease;
  {
    Rig<> first({.capacity_bytes = 1024}, Grid{});
    first.flood(1, Path::plain, 777);
    lease = first.channel.receive();
  }
  Rig<>({.capacity_bytes = 1024}, Grid{}).check_round_trip(500, Path::plain);
  REQUIRE(lease.records().size() == 1);
  CHECK(lease.records()[0].parts[1] == 777);
  lease.release();
  CHECK(lease.records().empty());
}

TEST_CASE("the descriptor is readable exactly while there are records, and at the end") {
  Rig<> rig({.capacity_bytes = 16 << 10, .partitions = 2}, Grid{2, 1});
  SUBCASE("opened before the records") { CHECK_FALSE(readable(rig.channel.fd())); }
  SUBCASE("opened after them") {}
  for (u32 round = 0; round < 3; ++round) {
    rig.flood(100, Path::plain, 100 * round);
    rig.producers.wait();
    while (rig.ledger.count < u64{200} * (round + 1)) {
      REQUIRE(becomes_readable(rig.channel.fd()));
      CHECK(readable(rig.channel.fd()));
      const auto lease = rig.channel.receive(0s);
      REQUIRE(static_cast<bool>(lease));
      for (const Item& item : lease) rig.ledger.see(item);
    }
    CHECK_FALSE(readable(rig.channel.fd()));
  }
  rig.producers.close(rig.channel);
  REQUIRE(becomes_readable(rig.channel.fd()));
  CHECK(rig.channel.receive(0s).ended());
  CHECK(readable(rig.channel.fd()));
  rig.finish();
  rig.ledger.check_complete(300);
}

TEST_CASE("an event loop misses no record, and is never woken in vain") {
  Rig<> rig({.capacity_bytes = 4096, .partitions = 3});
  const u32 each = scaled(20, 3000);
  rig.flood(each);
  rig.producers.close(rig.channel);
  for (Lease<Item> lease; !lease.ended(); lease = rig.channel.receive(0s)) {
    REQUIRE_FALSE(lease.timed_out());
    for (const Item& item : lease) rig.ledger.see(item);
    lease.release();
    REQUIRE(becomes_readable(rig.channel.fd()));
  }
  rig.finish();
  rig.ledger.check_complete(each);
}

TEST_CASE("a cancel makes the descriptor readable, and subscribers have none") {
  Channel<Item> channel(under_test());
  SUBCASE("opened before") { CHECK_FALSE(readable(channel.fd())); }
  SUBCASE("opened after") {}
  channel.cancel();
  CHECK(readable(channel.fd()));
  CHECK(channel.receive(0s).ended());

  Channel<Item> subscribed(under_test());
  subscribed.subscribe([](const Item&) {});
  CHECK_SAYS(thrown<std::logic_error>([&] { return subscribed.fd(); }), "fd cannot be mixed");
}

TEST_SUITE_END();
