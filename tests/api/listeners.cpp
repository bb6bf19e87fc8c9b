// Listeners, the new figures of Stats, and read_for, on the CPU backend.
#include <hoststream/channel.hpp>
#include <hoststream/feed.hpp>

#include "check.hpp"

namespace {

using namespace hoststream;
using namespace std::chrono_literals;

constexpr ListenOptions defaults{
    .overflow = Overflow::block, .capacity_bytes = 4 << 20, .min_records = 1, .max_delay = forever};
static_assert(ListenOptions{}.overflow == defaults.overflow && ListenOptions{}.min_records == 1 &&
              ListenOptions{}.capacity_bytes == defaults.capacity_bytes &&
              ListenOptions{}.max_delay == forever);
static_assert(std::is_nothrow_move_assignable_v<Listener> &&
              !std::is_copy_constructible_v<Listener>);
static_assert(static_cast<int>(StallCause::listener) == 8);
static_assert(Stats{.blocked = 1s, .peak_fill = 1} == Stats{});

void a_listener_hears_all() {
  int sum = 0;
  Channel<int> channel({.backend = Backend::cpu});
  Listener listener;
  listener = channel.listen(
      [&](Records<int> values) {
        for (const int value : values) sum += value;
      },
      defaults);
  channel.writer().push(3);
  channel.writer().push(4);
  CHECK(!listener.finish_for(0s));
  const Stats stats = channel.finish();
  CHECK(sum == 7 && stats.blocked == 0s && stats.peak_fill > 0 &&
        channel.partition_stats(0) == stats);
  CHECK(listener.finish() ==
        ListenerStats{.delivered = 2, .dropped = 0, .failed = false, .cancelled = false});
  CHECK(listener.stats().delivered == 2);
}

void a_timed_read_brings_nothing_or_a_record() {
  Feed<int> feed({.backend = Backend::cpu});
  const Reader<int> in = feed.reader();
  int value = 0;
  const ReadResult nothing = in.read_for(1000, value);
  CHECK(!nothing && !nothing.ended);
  feed.write(5);
  CHECK(in.read_for(1000, SingleThread{}, &value, 1).count == 1 && value == 5);
}

const bool added =
    api::add({"listeners", {a_listener_hears_all, a_timed_read_brings_nothing_or_a_record}});

}  // namespace
