#include <unistd.h>

#include <cstdio>

#include "support/samples.cuh"
#include "support/stall_log.hpp"

using hoststream::StallCause;

TEST_SUITE_BEGIN("stalls");

TEST_CASE("a blocked callback is reported, and a cancel frees the kernel behind it") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096, .partitions = 2}, StallLog::cancel));
  const Flag go_on;
  rig.channel.subscribe([&](const Item&) { go_on.await(); });
  rig.flood(until_stopped - 1);
  log.expect(StallCause::callback, "cudaDeviceSynchronize");
  rig.producers.wait();
  go_on.raise();
  rig.answers.check_against(rig.finish());
  CHECK(log.count == 1);
}

TEST_CASE("a blocked on_end is reported") {
  StallLog log;
  Channel<Item> channel(under_test(log.watch({}, StallLog::carry_on)));
  channel.subscribe([](const Item&) {},
                    {.on_end = [&](const Stats&) { eventually([&] { return log.count != 0; }); }});
  channel.finish();
  log.expect(StallCause::callback, "has not returned");
}

TEST_CASE("a lease that holds up the ring is reported, and releasing it cures the stall") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096}, StallLog::carry_on), Grid{});
  rig.flood(2000);
  rig.producers.close(rig.channel);
  auto oldest = rig.channel.receive();
  for (const Item& item : oldest) rig.ledger.see(item);
  {
    const std::jthread consumer([&] { rig.receive_all(); });
    log.expect(StallCause::lease, "Release it");
    oldest.release();
  }
  rig.finish();
  rig.ledger.check_complete(2000);
}

TEST_CASE("records that nobody consumes are reported") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096}, StallLog::cancel));
  rig.flood(until_stopped - 1);
  log.expect(StallCause::no_consumer, "nobody calls receive");
  const Stats stats = rig.finish();
  CHECK(stats.delivered == 0);
  rig.answers.check_against(stats);
}

TEST_CASE("a push that never completes is reported") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096}, StallLog::cancel), Grid{});
  rig.ledger.listen_to(rig.channel);
  const auto out = rig.channel.writer();
  rig.producers.launch(Grid{}, BODY {
    const OpenClaim never_committed(out.handle());
    for (u32 i = 0; out.push(Item::make(0, i)) == PushResult::ok;) ++i;
  });
  log.expect(StallCause::producer, "debugger");
}

TEST_CASE("a quiet kernel, a harmless lease and a slow callback are no stalls") {
  StallLog log;
  hoststream::Options options = log.watch({}, StallLog::carry_on);
  options.stall_timeout = 400ms;
  Rig<> leased(options, Grid{});
  leased.flood(1);
  const auto lease = leased.channel.receive();

  Rig<> slow(options, Grid{});
  const Flag all_pushed;
  slow.channel.subscribe([&](const Item&) {
    all_pushed.await();  // The rest then comes as one run, which outlasts the timeout.
    std::this_thread::sleep_for(10ms);
  });
  slow.flood(100);
  slow.producers.wait();
  all_pushed.raise();
  CHECK(slow.finish().delivered == 100);
  CHECK(log.count == 0);
}

TEST_CASE("finish rethrows from on_stall") {
  Rig<> rig({.stall_timeout = 10ms,
             .on_stall = [](const hoststream::Stall&) { throw std::range_error("stalled"); }});
  rig.flood();
  CHECK_THROWS_AS(rig.finish(), std::range_error);
}

TEST_CASE("by default a stall is one message on stderr") {
  std::FILE* file = std::tmpfile();
  REQUIRE(file != nullptr);
  const int saved = dup(STDERR_FILENO);
  REQUIRE(saved >= 0);
  dup2(fileno(file), STDERR_FILENO);
  {
    Rig<> rig({.partitions = 2, .stall_timeout = 20ms}, Grid{2, 1});
    rig.flood(1);
    eventually([&] { return lseek(fileno(file), 0, SEEK_END) > 0; });
    std::this_thread::sleep_for(100ms);  // Time for a wrong second message.
  }
  dup2(saved, STDERR_FILENO);
  close(saved);
  std::string text(4096, '\0');
  text.resize(pread(fileno(file), text.data(), text.size(), 0));
  std::fclose(file);
  CHECK_SAYS(text, "has made no progress");
  CHECK(std::ranges::count(text, '\n') == 1);
}

TEST_SUITE_END();
