#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>

#include "support/samples.cuh"

namespace {

std::ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

long resident_bytes() {
  long size = 0;
  long resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool sanitized = true;  // The tools keep freed memory, and remember every thread.
#else
constexpr bool sanitized = false;
#endif

}  // namespace

TEST_SUITE_BEGIN("process");

TEST_CASE("channels come and go beside an endless kernel, and leave nothing behind") {
  hoststream::trim_cache();
  {
    Rig<> resident({}, Grid{});
    resident.ledger.listen_to(resident.channel);
    const auto out = resident.channel.writer();
    resident.producers.launch(
        Grid{}, BODY {
          out.push(Item::make(0, 0));
          while (!out.stop_requested()) hoststream::detail::pause(1'000'000);
        });
    REQUIRE(eventually([&] { return resident.channel.stats().delivered == 1; }));

    const auto cycle = [](int times) {
      for (int i = 0; i < times; ++i) {
        Channel<Item> channel(under_test({.capacity_bytes = 64 << 10}));
        if (i % 2 == 0) channel.finish();
      }
    };
    cycle(10);
    const auto threads = thread_count();
    const long memory = resident_bytes();
    const int cycles = sanitized ? 300 : 10'000;
    cycle(cycles);
    CHECK(eventually([&] { return thread_count() <= threads; }));
    // On a GPU, the anchors of the last second's channels are still at rest.
    if (!sanitized) CHECK(resident_bytes() - memory < scaled(4L << 20, 256L << 10));
    resident.channel.request_stop();
    resident.finish();
  }
  // One small ring, with its stream, has served them all; the other is the resident channel's.
  const std::size_t cached = hoststream::trim_cache();
  CHECK(cached > 10 << 20);
  CHECK(cached < 11 << 20);
  CHECK(hoststream::trim_cache() == 0);
}

TEST_CASE("a forked child cannot use the channel, but can exit or exec") {
  bool exec = false;
  SUBCASE("exit") {}
  SUBCASE("exec") { exec = true; }
  auto rig = std::make_unique<Rig<>>(hoststream::Options{.capacity_bytes = 4096}, Grid{});
  Producers producers;
  const auto out = rig->channel.writer();
  producers.launch(Grid{}, Flood<>{out, rig->answers, 5000});
  producers.close(rig->channel);
  auto lease = rig->channel.receive();
  const u64 first = lease.records().size();

  const pid_t child = fork();
  if (child == 0) {
    const std::string said = thrown<std::logic_error>([&] { rig->channel.finish(); });
    rig->channel.cancel();
    const std::string pushed = thrown<std::logic_error>([&] { out.push({}); });
    const bool right = said.find("fork") != std::string::npos && pushed.starts_with("hoststream") &&
                       rig->channel.stats() == Stats{};
    lease.release();
    {
      const Channel<Item> destroyed = std::move(rig->channel);
    }
    if (right && exec) execlp("true", "true", nullptr);
    _exit(right && !exec ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);

  lease.release();
  rig->receive_all();
  CHECK(producers.finish(rig->channel).delivered == 5000);
  CHECK(first + rig->ledger.count == 5000);
}

TEST_CASE("a process may exit with a channel open and its ring full") {
  if (!in_own_process()) return;
  static std::optional<Rig<>> rig;
  rig.emplace(hoststream::Options{.capacity_bytes = 4096});
  rig->flood(until_stopped - 1);
  CHECK(eventually([&] { return rig->channel.stats().fill > 0.8; }));
}

TEST_CASE("pollers run on the CPUs that were asked for") {
  const int cpu = sched_getcpu();
  Rig<> rig({.partitions = 2, .consumer_cpus = {cpu}}, Grid{2, 1});
  int pinned = 0;
  rig.channel.subscribe([&](const Item&) {
    cpu_set_t set;
    sched_getaffinity(0, sizeof set, &set);
    pinned += CPU_COUNT(&set) == 1 && CPU_ISSET(cpu, &set) ? 1 : 0;
  });
  rig.flood(1);
  rig.finish();
  CHECK(pinned == 2);
}

TEST_SUITE_END();
