// What reaches a log, and when: lines, failed checks, and the log's ending.
#include <regex.h>
#include <sys/resource.h>
#include <unistd.h>

#include "log/clock.hpp"
#include "log/support.cuh"
#include "support/captured_stderr.hpp"
#include "support/footprint.hpp"

namespace {

struct NumberLines {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    for (u32 step = 0; step < steps; ++step) HOSTSTREAM_PRINTF(logger, "%u %u\n", t.index, step);
  }
  static constexpr u32 line = __LINE__ - 2;
  Logger logger;
  u32 steps = 1;
};

struct LogAndSpin {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (t.rank == 1) HOSTSTREAM_PRINTF(logger, "about to spin");
    go_on.await();
  }
  Logger logger;
  Flag go_on{};
};

/// Checks that each of a thread's `rounds` numbers is at least `least`.
struct CheckNumbers {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    for (u32 number = t.index * rounds; number < (t.index + 1) * rounds; ++number) {
      u32 evaluated = 0;
      const bool held = HOSTSTREAM_CHECK(logger, number >= least, "%u\n", number + 0 * ++evaluated);
      if (held != (number >= least) || evaluated != (held ? 0 : 1)) wrong.raise();
    }
  }
  Logger logger;
  u32 least;
  u32 rounds = 1;
  Flag wrong{};
};

struct FailTwoChecks {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (t.index % 2 == 0) {
      HOSTSTREAM_CHECK(logger, t.index % 2 == 1);
    } else {
      HOSTSTREAM_CHECK(logger, t.index % 2 == 0);
    }
  }
  Logger logger;
};

struct FailTwoOnOneLine {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    const Logger l = logger;
    for (int i = 0; i < 6; ++i) {
      i < 5 ? HOSTSTREAM_CHECK(l, i < 0, "a") : HOSTSTREAM_CHECK(l, i < 0, "b");
    }
  }
  Logger logger;
};

struct FailUntilStopped {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    while (!logger.stop_requested()) HOSTSTREAM_CHECK(logger, t.index == ~0U);
  }
  Logger logger;
};

struct PushOtherBytes {
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    Writer<hoststream::Message>(logger.handle()).push({"no entry", 8});
  }
  Logger logger;
};

}  // namespace

TEST_SUITE_BEGIN("log");

TEST_CASE("an entry has its file, line, block, thread and time") {
  LogRig rig;
  const auto before = std::chrono::system_clock::now();
  const auto entries = rig.run(Grid{2, 3}, NumberLines{rig.logger});
  const auto after = std::chrono::system_clock::now();
  REQUIRE(entries.size() == 6);
  for (const auto& [entry, file, text] : entries) {
    CHECK(file == __FILE__);
    CHECK(entry.line == NumberLines::line);
    CHECK(entry.level == LogLevel::info);
    CHECK(entry.time > before - 2ms);
    CHECK(entry.time < after + 2ms);
    if (on_cuda()) CHECK(entry.block[0] * 3 + entry.thread[0] == std::stoul(text));
  }
}

TEST_CASE("a flood of lines arrives whole, and in each thread's order") {
  const Grid grid = scaled(Grid{light_run() ? 2U : 256U, 256}, Grid{2, 2});
  const u32 steps = scaled(16, 5000);
  std::vector<u32> next(grid.size());
  u32 in_order = 0;
  Log log(
      [&](const LogEntry& entry) {
        const auto thread = std::stoul(std::string(entry.text));
        const u32 step = next.at(thread)++;
        if (entry.text == std::to_string(thread) + " " + std::to_string(step) + "\n") ++in_order;
      },
      log_under_test({.capacity_bytes = 128 << 10}));
  Producers producers;
  producers.launch(grid, NumberLines{log.logger(), steps});
  producers.wait();
  log.finish();
  CHECK(in_order == grid.size() * steps);
}

TEST_CASE("a flood of lines is in its file, in order, when drain returns") {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  const Grid grid = scaled(Grid{light_run() ? 1U : 16U, 256}, Grid{2, 2});
  const u32 steps = scaled(16, 8000);
  Log log(log_under_test({.file = file.get()}));
  Producers producers;
  flockfile(file.get());  // The ring fills meanwhile, so that the log gets large batches.
  producers.launch(grid, NumberLines{log.logger(), steps});
  CHECK(eventually([&] { return !log.drain_for(50ms); }));
  funlockfile(file.get());
  producers.wait();
  log.drain();
  std::fseek(file.get(), 0, SEEK_SET);
  std::vector<u32> next(grid.size());
  u32 in_order = 0;
  for (std::array<char, 1024> line; std::fgets(line.data(), line.size(), file.get()) != nullptr;) {
    const std::string text = std::strrchr(line.data(), ':') + 2;
    const auto thread = std::stoul(text);
    if (text == std::to_string(thread) + " " + std::to_string(next.at(thread)++) + "\n") ++in_order;
  }
  CHECK(in_order == grid.size() * steps);
}

TEST_CASE("a flood is whole although no thread can be started for it") {
  if (on_cuda() || footprint::sanitized || !in_own_process()) return;
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  Log log(log_under_test({.file = file.get()}));
  const rlimit one{1, 1};
  REQUIRE((getuid() != 0 || setuid(65534) == 0));  // The limit does not bind root.
  REQUIRE(setrlimit(RLIMIT_NPROC, &one) == 0);
  flockfile(file.get());
  NumberLines{log.logger(), 5000}(Thread{});
  funlockfile(file.get());
  log.finish();
  std::fseek(file.get(), 0, SEEK_SET);
  int lines = 0;
  for (std::array<char, 512> line{}; std::fgets(line.data(), line.size(), file.get()) != nullptr;)
    ++lines;
  CHECK(lines == 5000);
}

TEST_CASE("waiting for a file that takes nothing is a stall") {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::tmpfile(), std::fclose);
  std::atomic<int> stalls{0};
  Log log(log_under_test(
      {.file = file.get(), .stall_timeout = 100ms, .on_stall = [&](const auto&) { ++stalls; }}));
  Producers producers;
  flockfile(file.get());
  producers.launch(Grid{}, NumberLines{log.logger(), 1000});
  producers.wait();
  std::thread draining([&] { log.drain(); });
  CHECK(eventually([&] { return stalls != 0; }));
  funlockfile(file.get());
  draining.join();
}

TEST_CASE("a file that is only slow is no stall, however many lines wait") {
  const auto write_slowly = [](void*, const char*, std::size_t size) {
    std::this_thread::sleep_for(size * 10us);
    return static_cast<ssize_t>(size);
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(
      fopencookie(nullptr, "w", {nullptr, write_slowly, nullptr, nullptr}), std::fclose);
  std::atomic<int> stalls{0};
  Log log(log_under_test(
      {.file = file.get(), .stall_timeout = 1s, .on_stall = [&](const auto&) { ++stalls; }}));
  Producers producers;
  producers.launch(Grid{}, NumberLines{log.logger(), 3000});
  producers.wait();
  CHECK(log.finish().delivered == 3000);
  CHECK(stalls == 0);
}

TEST_CASE("a line appears while its kernel spins") {
  LogRig rig;
  const LogAndSpin body{rig.logger};
  rig.producers.launch(Grid{1, scaled(64U, 2U)}, body);
  CHECK(eventually([&] { return rig.kept.all().size() == 1; }));
  body.go_on.raise();
}

TEST_CASE("a failed check gives false and an entry, and the kernel goes on") {
  LogRig rig;
  const CheckNumbers body{rig.logger, 1, 10};
  const auto entries = rig.run(crowd(), body);
  REQUIRE(entries.size() == 1);
  CHECK(entries[0].text == "check failed: number >= least: 0");
  CHECK(entries[0].entry.level == LogLevel::error);
  CHECK(rig.log.failed_checks() == 1);
  CHECK_FALSE(body.wrong.raised());
}

TEST_CASE("a check that fails very often gives a few entries and the exact count") {
  LogRig rig;
  const Grid grid = scaled(Grid{light_run() ? 2U : 4100U, 250}, Grid{2, 2});
  const CheckNumbers body{rig.logger, ~0U, scaled(light_run() ? 4U : 1U, 3000U)};
  const u32 failures = grid.size() * body.rounds;
  rig.run(grid, body);
  CHECK(rig.log.failed_checks() == failures);
  rig.log.finish();
  const auto entries = rig.kept.all();
  REQUIRE(entries.size() >= 5);
  CHECK(entries.size() <= 7);
  CHECK_SAYS(entries[3].text, "further failures are only counted");
  CHECK(entries.back().text ==
        "check has failed " + std::to_string(failures) + " times: number >= least");
  CHECK(entries.back().file == __FILE__);
  CHECK_FALSE(body.wrong.raised());
}

TEST_CASE("lanes that fail different checks are counted apart") {
  LogRig rig;
  rig.run(scaled(Grid{3, 100}, Grid{4, 3}), FailTwoChecks{rig.logger});
  rig.log.finish();
  const auto entries = rig.kept.all();
  const std::string count = scaled("check has failed 150 times", "check has failed 6 times");
  REQUIRE(entries.size() == 10);
  CHECK(entries[8].text == count + ": t.index % 2 == 1");
  CHECK(entries[9].text == count + ": t.index % 2 == 0");
}

TEST_CASE("checks on one line that differ only in their formats are counted apart") {
  LogRig rig;
  const auto entries = rig.run(Grid{}, FailTwoOnOneLine{rig.logger});
  REQUIRE(entries.size() == 5);
  CHECK(entries[4].text == "check failed: i < 0: b");
}

TEST_CASE("the host can stop at the first failed check") {
  LogRig rig({.stop_at_failed_check = true});
  rig.producers.launch(crowd(), FailUntilStopped{rig.logger});
  rig.producers.wait();
  CHECK_SAYS(thrown<std::logic_error>([&] { rig.log.finish(); }), ": t.index == ~0U");
  CHECK(rig.kept.all().size() == 1);
  CHECK(rig.log.failed_checks() != 0);
}

TEST_CASE("without a log, or after its end, a call does nothing") {
  LogRig rig;
  const Logger stale = Log(log_under_test()).logger();
  for (const Logger logger : {Logger(), stale}) {
    const CheckNumbers body{logger, 100};
    rig.run(crowd(), NumberLines{logger});
    CHECK(rig.run(crowd(), body).empty());
    CHECK_FALSE(body.wrong.raised());
  }
}

TEST_CASE("by default lines go to stderr, and the destructor delivers the rest") {
  const CapturedStderr captured;
  {
    const Log log(log_under_test());
    Producers producers;
    producers.launch(Grid{}, NumberLines{log.logger(), 2});
    producers.launch(Grid{}, CheckNumbers{log.logger(), 1});
  }
  const std::string start =
      "[0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{6} [^[:space:]]+entries_test\\.cu:[0-9]+ "
      "block 0 thread [0-9]+: ";
  const std::string lines =
      "^" + start + "0 0\n" + start + "0 1\n" + start + "error: check failed: [^\r\n]*\n$";
  regex_t pattern;  // g++ 12 warns of std::regex under AddressSanitizer.
  REQUIRE(regcomp(&pattern, lines.c_str(), REG_EXTENDED | REG_NOSUB) == 0);
  CAPTURE(captured.text());
  CHECK(regexec(&pattern, captured.text().c_str(), 0, nullptr, 0) == 0);
  regfree(&pattern);
}

TEST_CASE("the destructor waits for a slow callback, but not for a kernel that logs for ever") {
  Producers producers;
  std::atomic<u32> calls = 0;
  {
    const Log log([&](const LogEntry&) { std::this_thread::sleep_for(1ms), ++calls; },
                  log_under_test());
    producers.launch(Grid{}, NumberLines{log.logger(), 100});
    producers.wait();
  }
  CHECK(calls == 100);
  const CapturedStderr captured;
  const Log log([&](const LogEntry&) { ++calls; }, log_under_test());
  producers.launch(Grid{}, FailUntilStopped{log.logger()});
  CHECK(eventually([&] { return calls > 100; }));
}

TEST_CASE("exit delivers the rest before it destroys a callback's static variables") {
  if (!in_own_process()) return;
  struct Count {
    ~Count() { std::_Exit(entries == 101 ? 0 : 1); }
    u32 entries = 0;
  };
  const auto count_slowly = [](const LogEntry&) {
    static Count count;
    std::this_thread::sleep_for(1ms);
    ++count.entries;
  };
  Log log(count_slowly, log_under_test());
  Producers producers;
  producers.launch(Grid{}, NumberLines{log.logger(), 1});
  producers.wait();
  log.drain();
  producers.launch(Grid{}, NumberLines{log.logger(), 100});
  producers.wait();
  std::exit(2);  // NOLINT(concurrency-mt-unsafe): that is what it tests
}

TEST_CASE("a callback that has thrown is not called again, even for a check's count") {
  u32 calls = 0;
  const auto throw_at_a_line = [&](const LogEntry& entry) {
    ++calls;
    if (entry.level == LogLevel::info) throw std::runtime_error("enough");
  };
  Log log(throw_at_a_line, log_under_test());
  Producers producers;
  producers.launch(Grid{}, CheckNumbers{log.logger(), 9, 9});
  producers.wait();
  producers.launch(Grid{}, NumberLines{log.logger()});
  producers.wait();
  CHECK(thrown<std::runtime_error>([&] { log.finish(); }) == "enough");
  CHECK(calls == 5);
}

TEST_CASE("a file that takes no more, or a message that is no entry, fails the log") {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> full(std::fopen("/dev/full", "w"),
                                                             std::fclose);
  Log log(log_under_test({.file = full.get()}));
  Producers().launch(Grid{}, NumberLines{log.logger()});
  CHECK_SAYS(thrown<hoststream::Error>([&] { log.finish(); }), "No space left");

  LogRig rig;
  CHECK_SAYS(thrown<std::logic_error>([&] { rig.run(Grid{}, PushOtherBytes{rig.logger}); }),
             "not an entry");

  Channel<hoststream::Message> other({.backend = under_test().backend, .capacity_bytes = 64});
  Producers().launch(Grid{}, NumberLines{Logger(other.writer().handle())});
  CHECK_SAYS(thrown<std::logic_error>([&] { other.finish(); }), "not a log");
}

TEST_CASE("a log refuses a ring that is too small, and a missing file") {
  CHECK_SAYS(thrown<std::invalid_argument>([] { Log(log_under_test({.capacity_bytes = 4096})); }),
             "allowed: 128 KiB to 1 GiB");
  CHECK_SAYS(thrown<std::invalid_argument>([] { Log(log_under_test({.file = nullptr})); }), "file");
}

TEST_CASE("a log's times are late by the quickest delivery, and follow a clock that drifts") {
  using Clock = hoststream::detail::log::DeviceClock;
  Clock clock;
  const auto error_of = [&](std::chrono::microseconds made, std::chrono::microseconds delay) {
    clock.note_arrival(Clock::Steady::time_point(made + delay),
                       Clock::Wall::time_point(1h + made + delay));
    const std::chrono::nanoseconds on_device = 1000h + made - made / 20'000;
    return std::chrono::round<std::chrono::microseconds>(
        clock.to_host(on_device.count()).time_since_epoch() - 1h - made);
  };
  CHECK(error_of(0us, 200us) == 200us);
  CHECK(error_of(1ms, 5us) == 5us);
  CHECK(error_of(2ms, 900us) == 5us);
  CHECK(error_of(1h, 150us) == 150us);
}

TEST_SUITE_END();
