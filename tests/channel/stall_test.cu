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

TEST_CASE("a lease that makes producers drop is reported") {
  StallLog log;
  Rig<> rig(log.watch({.capacity_bytes = 4096, .overflow = Overflow::drop}, StallLog::cancel),
            Grid{});
  rig.flood();
  const auto oldest = rig.channel.receive();
  rig.receive_all();
  log.expect(StallCause::lease, "Release it");
  rig.answers.check_against(rig.finish());
}

TEST_CASE("a lease that holds back too many others is reported" * doctest::test_suite("cpu-only")) {
  StallLog log;
  Channel<int> channel(under_test(log.watch({.linger = 0s}, StallLog::carry_on)));
  const auto step = [&](hoststream::Seconds timeout) {
    channel.writer().push(1);
    return channel.receive(timeout);
  };
  auto oldest = step(hoststream::forever);
  for (int more = 0; more < 4094; ++more) REQUIRE(step(hoststream::forever));
  CHECK(step(1ms).timed_out());
  log.expect(StallCause::lease, "Release it");
  CHECK_THROWS_AS(channel.finish(), std::logic_error);
  oldest.release();
  CHECK(channel.receive().records().size() == 1);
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
  rig.producers.launch(
      Grid{}, BODY {
        const OpenClaim never_committed(out.handle());
        for (u32 i = 0; out.push(Item::make(0, i)) == PushResult::ok;) ++i;
      });
  log.expect(StallCause::producer, "debugger");
}

TEST_CASE("a quiet kernel, a harmless lease and a slow callback are no stalls") {
  StallLog log;
  hoststream::Options options = log.watch({}, StallLog::carry_on);
  options.stall_timeout = 400ms;
  hoststream::Options lingering = options;
  lingering.batch_bytes = 2 * sizeof(Item);
  lingering.linger = 1h;
  Rig<> leased(lingering, Grid{});
  leased.flood(2);
  leased.producers.wait();
  const auto lease = leased.channel.receive();
  leased.flood(1, Path::plain, 2);
  while (leased.channel.receive(50ms)) {
  }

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

TEST_CASE("time for which the process was suspended is no stall") {
  if (!in_own_process()) return;
  StallLog log;
  hoststream::Options options = log.watch({}, StallLog::carry_on);
  options.stall_timeout = 1s;
  Rig<> rig(options, Grid{});
  const std::string pid = std::to_string(getpid());
  rig.channel.subscribe([&](const Item&) {
    const std::string suspend = "sleep 0.2; kill -STOP " + pid + "; sleep 1.1; kill -CONT " + pid;
    CHECK(std::system((suspend + "; sleep 0.1").c_str()) == 0);  // NOLINT: it needs a shell
  });
  rig.flood(1);
  rig.finish();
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
    rig.channel.cancel();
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
