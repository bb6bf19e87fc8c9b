// When a tap holds buffers back for a subscriber in Python.
#include "tap/gathering.hpp"

#include <doctest/doctest.h>

#include <vector>

namespace {

using hoststream::Seconds;

struct Outcome {
  unsigned calls = 0;
  int longest_wait = 0;
  int end = 0;
};

/// `count` buffers come `gap` apart, unless `in_flight` are held. Times are in microseconds.
Outcome deliver(unsigned count, int gap, std::size_t in_flight = 1000) {
  hoststream::detail::tap::Gathering gathering;
  Outcome outcome;
  std::vector<int> waiting;
  for (int now = 0; count != 0 || !waiting.empty(); now += 100) {
    if (count != 0 && now % gap == 0 && waiting.size() < in_flight) --count, waiting.push_back(now);
    if (waiting.empty() || gathering.holds(waiting.size(), false, Seconds(now * 1e-6))) continue;
    ++outcome.calls;
    outcome.end = now;
    outcome.longest_wait = std::max(outcome.longest_wait, now - waiting.front());
    waiting.clear();
  }
  return outcome;
}

TEST_SUITE_BEGIN("cpu-only");

TEST_CASE("a buffer that follows a quiet spell is not held") {
  CHECK(deliver(100, 5100).longest_wait == 0);
}

TEST_CASE("few buffers are held if holding gathers little") {
  CHECK(deliver(1000, 2000).calls > 980);
}

TEST_CASE("a busy sender's buffers come many at a time, and within 20 ms") {
  for (const int gap : {100, 500, 1000}) {
    const Outcome outcome = deliver(1600, gap);
    CHECK(outcome.calls <= 102);
    CHECK(outcome.longest_wait <= 20'000);
  }
}

TEST_CASE("a sender that waits for what is held keeps nearly all of its rate") {
  for (std::size_t in_flight = 1; in_flight < 20; ++in_flight)
    CHECK(deliver(5000, 1000, in_flight).end < 5'600'000);
}

TEST_SUITE_END();

}  // namespace
