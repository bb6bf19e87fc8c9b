#include <array>
#include <atomic>
#include <deque>

#include "support/setup.hpp"
#include "threads/monitor.hpp"
#include "threads/scanner.hpp"

using namespace hoststream;
using namespace hoststream::detail;

namespace {

/// A thread that parks once.
struct Sleeper {
  explicit Sleeper(Scanner& scanner) : seat(scanner, bell) {}

  std::array<Word, 3> words{};
  Doorbell bell;
  Scanner::Seat seat;
  std::atomic<bool> awake{false};
  std::jthread thread{[this] {
    seat.park(0, {{{words.data(), 0}, {&words[1], 0}, {&words[2], 0}}});
    awake = true;
  }};
};

}  // namespace

TEST_SUITE_BEGIN("threads");

TEST_CASE(
    "each sleeper wakes by any of its words or by its bell, whichever of them has done the "
    "looking") {
  for (const std::size_t stride : {1, 3, 7}) {
    Scanner scanner;
    std::deque<Sleeper> sleepers;
    for (int made = 0; made < 8; ++made) sleepers.emplace_back(scanner);
    for (std::size_t woken = 0; woken < sleepers.size(); ++woken) {
      std::this_thread::sleep_for(1ms);  // Time for a wrong wake.
      Sleeper& next = sleepers[woken * stride % sleepers.size()];
      CHECK_FALSE(next.awake);
      woken % 4 == 3 ? next.bell.ring() : std::atomic_ref(next.words.at(woken % 4)).store(1);
      REQUIRE(eventually([&] { return next.awake.load(); }));
    }
  }
}

TEST_CASE("a monitor runs a job when it asks or is hurried, and never after its removal") {
  Monitor monitor;
  std::atomic<int> often{0};
  std::atomic<int> hurried{0};
  const auto held = std::make_shared<int>();
  monitor.add("test", &often, [&, held](Seconds) { return ++often, Seconds(1ms); }, 1ms);
  monitor.add("test", &hurried, [&](Seconds) { return ++hurried, forever; }, 1h);
  CHECK(eventually([&] { return often > 3; }));
  monitor.remove(&often, forever);
  CHECK(held.use_count() == 1);
  const int at_removal = often;
  for (int times = 0; times < 3; ++times) {
    CHECK(hurried == times);
    monitor.hurry(&hurried);
    CHECK(eventually([&] { return hurried > times; }));
  }
  monitor.remove(&hurried, forever);
  CHECK(often == at_removal);
}

TEST_CASE("a job that is stuck can be removed, and the monitor goes on once it returns") {
  Monitor monitor;
  std::atomic<int> runs{0};
  std::atomic<bool> stuck{true};
  monitor.add("test", &stuck, [&](Seconds) { return ++runs, stuck.wait(true), Seconds(1ms); }, 1ms);
  REQUIRE(eventually([&] { return runs == 1; }));
  monitor.remove(&stuck, 1ms);
  monitor.add("test", &runs, [&](Seconds) { return runs += 10, forever; }, 1ms);
  stuck = false;
  stuck.notify_all();
  CHECK(eventually([&] { return runs == 11; }));
  monitor.remove(&runs, forever);
}

TEST_SUITE_END();
