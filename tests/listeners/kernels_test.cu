// Listeners and stats under the load of a real crowd of producers.
#include "support/samples.cuh"

TEST_SUITE_BEGIN("delivery");

TEST_CASE("a lossless listener gets a crowd's records beside a slow dropping one") {
  Rig<> rig({.capacity_bytes = 64 << 10, .partitions = 2});
  const auto file = rig.channel.listen(
      [&](Records<Item> items) {
        for (const Item& item : items) rig.ledger.see(item);
      },
      {.capacity_bytes = 16 << 10});
  auto screen = rig.channel.listen([](Records<Item>) { std::this_thread::sleep_for(16ms); },
                                   {Overflow::drop, 4096});
  const u32 each = scaled(200U, 5000U);
  rig.flood(each);
  const Stats stats = rig.finish();
  rig.ledger.check_complete(each);
  const hoststream::ListenerStats shown = screen.finish();
  CHECK(shown.dropped > 0);
  CHECK(shown.delivered + shown.dropped == stats.delivered);
}

TEST_CASE("the time for which a crowd waits for room is counted") {
  Rig<> rig({.capacity_bytes = 4096, .stall_timeout = hoststream::forever});
  rig.flood(1000);
  CHECK(eventually([&] { return rig.channel.stats().blocked >= 100ms; }));
  rig.channel.cancel();
  CHECK(rig.finish().peak_fill == 1);
}

TEST_SUITE_END();
