#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <hoststream/channel.hpp>

#include "support/footprint.hpp"
#include "support/setup.hpp"
#include "system/memory_limit.hpp"

using namespace hoststream;

namespace {

constexpr std::size_t MiB = 1 << 20;

/// Files in the shape of /proc/self and /sys/fs/cgroup.
class FakeSystem {
 public:
  FakeSystem() = default;
  FakeSystem(const FakeSystem&) = delete;
  FakeSystem& operator=(const FakeSystem&) = delete;
  ~FakeSystem() { std::filesystem::remove_all(root_); }

  template <class Text>
  void write(const std::string& name, const Text& text) const {
    std::filesystem::create_directories((root_ / name).parent_path());
    std::ofstream(root_ / name) << text << '\n';
  }
  [[nodiscard]] std::size_t allowance() const {
    return detail::memory_allowance(root_ / "self", root_ / "groups");
  }

 private:
  std::filesystem::path root_ =
      std::filesystem::temp_directory_path() / ("hoststream-cgroup-" + std::to_string(getpid()));
};

void limit_address_space(std::size_t more) {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  const rlim_t bytes = pages * sysconf(_SC_PAGESIZE) + more;
  const rlimit limit{bytes, RLIM_INFINITY};
  REQUIRE(setrlimit(RLIMIT_AS, &limit) == 0);
}

Channel<char> channel_of(std::size_t bytes) {
  return Channel<char>(under_test({.capacity_bytes = bytes}));
}

}  // namespace

TEST_SUITE_BEGIN("memory");

TEST_CASE("the allowance is what is left of the tightest cgroup's limit") {
  const FakeSystem system;
  const std::size_t unlimited = system.allowance();
  CHECK(unlimited > 256 * MiB);
  std::string usage;
  SUBCASE("version 2, where a parent has the limit") {
    system.write("self/cgroup", "0::/pods/a: b");
    system.write("groups/pods/a: b/memory.max", "max");
    CHECK(system.allowance() == unlimited);
    system.write("groups/pods/memory.max", 100 * MiB);
    system.write("groups/pods/memory.stat",
                 "file 900\nshmem 600\ninactive_file 100\nactive_file 200");
    usage = "groups/pods/memory.current";
  }
  SUBCASE("version 1, in a container that sees only its own group") {
    system.write("self/cgroup", "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/");
    system.write("groups/memory/memory.limit_in_bytes", 100 * MiB);
    system.write("groups/memory/memory.stat",
                 "active_file 7\ntotal_inactive_file 100\ntotal_active_file 200");
    usage = "groups/memory/memory.usage_in_bytes";
  }
  system.write(usage, 60 * MiB);
  CHECK(system.allowance() == 40 * MiB + 300);
  system.write(usage, 101 * MiB);
  CHECK(system.allowance() == 0);
}

TEST_CASE("memory that cannot be pinned is refused with its size") {
  if (!in_own_process()) return;
  const auto first = channel_of(1);  // Loads the driver.
  limit_address_space(256 * MiB);
  const std::string said = thrown<Error>([] { return channel_of(1024 * MiB); });
  // Commit words add 2 MiB, and so do the packets of zero-copy mode.
  CHECK_SAYS(said, in_batch_mode() ? "(1026 MiB) of host memory" : "(1028 MiB) of host memory");
  CHECK_SAYS(said, "Lower capacity_bytes");
  CHECK_SAYS(said, "trim_cache");
}

TEST_CASE("a listener's queue that cannot grow" * doctest::test_suite("cpu-only")) {
  if (footprint::sanitized || !in_own_process()) return;
  // A thread's own arena would have reserved room ahead of the limit.
  mallopt(M_ARENA_MAX, 1);  // NOLINT(concurrency-mt-unsafe): there is no other thread yet
  using Page = std::array<char, 4096>;
  Channel<Page> channel(under_test());
  std::atomic<bool> may_return{false};
  const auto listen = [&](Overflow overflow) {
    Listener listener =
        channel.listen([&](auto) { may_return.wait(false); }, {overflow, 512 * MiB});
    limit_address_space(16 * MiB);
    for (int i = 0; i < 50'000; ++i) channel.writer().push({});
    limit_address_space(4 * MiB);  // For all but the records.
    may_return = true;
    may_return.notify_all();
    return listener;
  };
  SUBCASE("drops, if it may") {
    Listener listener = listen(Overflow::drop);
    CHECK(channel.finish().delivered == 50'000);
    const ListenerStats stats = listener.finish();
    CHECK(stats.dropped > 0);
    CHECK(stats.delivered + stats.dropped == 50'000);
  }
  SUBCASE("fails its channel with the cause, if it may not") {
    const Listener listener = listen(Overflow::block);
    CHECK_SAYS(thrown<Error>([&] { channel.finish(); }), "no memory left for a listener's queue");
  }
}

TEST_CASE("an allocation that fails first turns to the cache" * doctest::test_suite("cpu-only")) {
  if (in_batch_mode() || !in_own_process()) return;
  const auto first = channel_of(1);  // Starts the shared threads.
  channel_of(512 * MiB);
  SUBCASE("whose rings it frees, if they are too small") {
    limit_address_space(768 * MiB);
    CHECK(channel_of(1024 * MiB).capacity() == 1024 * MiB);
    CHECK(trim_cache() / MiB == 1028);
  }
  SUBCASE("whose rings it takes, even if they are far too large") {
    limit_address_space(100 * MiB);
    CHECK(channel_of(128 * MiB).capacity() == 128 * MiB);
    CHECK(trim_cache() / MiB == 516);
  }
}

TEST_SUITE_END();
