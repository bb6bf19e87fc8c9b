// Records that are declared to be copyable as bytes, on the CPU backend.
#include <hoststream/feed.hpp>

#include "check.hpp"

struct Pair {
  Pair() = default;
  Pair(int a, int b) : first(a), second(b) {}
  Pair(const Pair& other) : first(other.first), second(other.second) {}

  int first = 0;
  int second = 0;
};

template <>
inline constexpr bool hoststream::is_bitwise_copyable<Pair> = true;

namespace {

using namespace hoststream;

static_assert(is_bitwise_copyable<int> && !is_bitwise_copyable<std::vector<int>>);

void a_declared_record_travels_both_ways() {
  int difference = 0;
  Channel<Pair> channel({.backend = Backend::cpu});
  channel.subscribe([&](const Pair& pair) { difference = pair.first - pair.second; });
  Feed<Pair> feed(channel);
  feed.write(Pair(7, 2));
  Pair pair;
  CHECK(feed.reader().read(pair) && channel.writer().push(pair) == PushResult::ok);
  feed.finish();
  CHECK(difference == 5);
}

const bool added = api::add({"records", {a_declared_record_travels_both_ways}});

}  // namespace
