// What NumPy makes of the files is tested in tests/programs/sinks_npy_test.py.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <hoststream/npy.hpp>
#include <iterator>
#include <numeric>

#include "sinks/records.hpp"
#include "support/setup.hpp"

namespace sinks {
namespace {

using hoststream::Channel;
using hoststream::Error;
using hoststream::npy_sink;
namespace fs = std::filesystem;

struct Scratch {
  ~Scratch() { fs::remove(path); }

  [[nodiscard]] std::string text() const {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
  }
  /// Checks that the file holds 0 to count - 1, and nothing else.
  void check_counts_to(int count) const {
    const std::string all = text();
    const std::size_t start = all.find('\n') + 1;
    CHECK(start % 64 == 0);
    CHECK_SAYS(all.substr(10, start - 10), ("'shape': (" + std::to_string(count) + ",)").c_str());
    std::vector<int> wanted(count);
    std::iota(wanted.begin(), wanted.end(), 0);
    const bool same = std::ranges::equal(std::as_bytes(std::span(all).subspan(start)),
                                         std::as_bytes(std::span(wanted)));
    CHECK(same);
  }

  const fs::path path = fs::temp_directory_path() / ("hoststream" + std::to_string(getpid()));
};

Channel<int> cpu_channel() {
  return Channel<int>({.mode = under_test().mode, .backend = hoststream::Backend::cpu});
}

}  // namespace

TEST_SUITE("npy") {
  TEST_CASE_FIXTURE(Scratch, "a recording holds what was drained, and is free after the end") {
    Channel<int> channel = cpu_channel();
    npy_sink<int>(path).attach(channel);
    check_counts_to(0);
    count_up(channel.writer(), 5000);
    channel.drain();
    check_counts_to(5000);
    CHECK_SAYS(thrown<Error>([&] { (void)npy_sink<int>(path, {.overwrite = true}); }),
               "another recording is writing it");
    channel.finish();
    check_counts_to(5000);
    CHECK(npy_sink<int>(path, {.overwrite = true}).stored() == 0);
    check_counts_to(0);
  }

  TEST_CASE_FIXTURE(Scratch, "padding is stored as zeros, at any depth") {
    std::vector<Everything> records(100);
    std::ranges::fill(std::as_writable_bytes(std::span(records)), std::byte{0xee});
    npy_sink<Everything>(path).write(records);
    const std::string all = text();
    const std::string_view stored = std::string_view(all).substr(all.find('\n') + 1);
    REQUIRE(stored.size() == 100 * sizeof(Everything));
    constexpr int declared = 1 + 8 + 2 + 5 + 48 + 3 + 2 * 5 + 8 + 5;
    CHECK(std::ranges::count(stored, '\xee') == 100 * declared);
    CHECK(std::ranges::count(stored, 0) == 100 * (sizeof(Everything) - declared));
    const std::size_t last_tag = 99 * sizeof(Everything) + offsetof(Everything, path[1].tag);
    CHECK(stored.substr(last_tag, 2) == std::string_view("\xee\0", 2));
  }

  TEST_CASE_FIXTURE(Scratch, "one sink takes channel after channel, and the host's records") {
    const auto sink = npy_sink<int>(path);
    for (int n = 0; n < 4; n += 2) {
      Channel<int> first = cpu_channel();
      sink.attach(first);
      Channel<int> moved = std::move(first);
      moved.writer().push(n);
      moved.finish();
      sink.write(std::array{n + 1});
    }
    sink.flush();
    CHECK(sink.stored() == 4);
    CHECK(sink.name() == path);
    check_counts_to(4);
  }

  TEST_CASE_FIXTURE(Scratch, "a file that is there stays, and a bad path is named") {
    std::ofstream(path) << "precious";
    CHECK_SAYS(thrown<Error>([&] { (void)npy_sink<int>(path); }),
               (path.string() + "': it exists").c_str());
    CHECK(text() == "precious");
    CHECK_SAYS(thrown<Error>([&] { (void)npy_sink<int>(path / "x.npy"); }), "Not a directory");
    CHECK_SAYS(thrown<Error>([&] { (void)npy_sink<int>("/dev/null", {.overwrite = true}); }),
               "not a regular file");
  }

  TEST_CASE_FIXTURE(Scratch, "a write that fails cancels the channel, and leaves whole records") {
    if (!in_own_process()) return;
    Channel<int> channel = cpu_channel();
    const auto sink = npy_sink<int>(path);
    sink.attach(channel);
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit limit{fs::file_size(path) + 1000 * sizeof(int) + 3, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
    count_up(channel.writer(), INT32_MAX);
    const std::string said = thrown<Error>([&] { channel.finish(); });
    setrlimit(RLIMIT_FSIZE, &before);
    CHECK_SAYS(said, (path.string() + "': File too large; 1000 records were written").c_str());
    CHECK(thrown<Error>([&] { sink.write(std::array{1000}); }) == said);
    check_counts_to(1000);
  }

  TEST_CASE_FIXTURE(Scratch, "a sink refuses a bad partition, a late attach and a forked child") {
    const auto sink = npy_sink<int>(path);
    CHECK_SAYS(thrown<std::invalid_argument>([&] { sink.write({}, 64); }), "partition is 64");
    if (const pid_t child = fork(); child == 0) {
      _exit(thrown<std::logic_error>([&] { sink.write(std::array{0}); }).ends_with("fork") ? 0 : 1);
    } else {
      int status = -1;
      waitpid(child, &status, 0);
      CHECK(status == 0);
    }
    Channel<int> channel = cpu_channel();
    (void)channel.writer();
    CHECK_SAYS(thrown<std::logic_error>([&] { sink.attach(channel); }), "too late");
    check_counts_to(0);
  }

  TEST_CASE("records of every type are written for NumPy" *
            doctest::skip(given("HOSTSTREAM_TEST_FOLDER").empty())) {
    const auto all = npy_sink<Everything>(given("HOSTSTREAM_TEST_FOLDER") + "/everything.npy");
    all.write(std::array{everything(0), everything(1), everything(2)});
    CHECK(all.stored() == 3);
    const std::array<std::array<short, 3>, 2> rows{{{1, 2, 3}, {4, 5, 6}}};
    npy_sink<std::array<short, 3>>(given("HOSTSTREAM_TEST_FOLDER") + "/arrays.npy").write(rows);
  }
}

}  // namespace sinks
