// Feed, Reservation and Reader, on the CPU backend.
#include <hoststream/feed.hpp>
#include <hoststream/reader.cuh>

#include "check.hpp"

namespace {

using namespace std::chrono_literals;
using namespace hoststream;

static_assert(std::is_move_constructible_v<Feed<int>> && std::is_move_assignable_v<Feed<int>>);
static_assert(std::is_default_constructible_v<Feed<int>>);
static_assert(std::is_trivially_copyable_v<Reader<int>>);
static_assert(std::ranges::contiguous_range<Reservation<int>>);
static_assert(!ReadResult{} && ReadResult{.count = 1, .ended = false, .stopped = false});

void every_way_to_write_meets_every_way_to_read() {
  Channel<char> channel({.backend = Backend::cpu});
  Feed<int> feed(channel, {.capacity_bytes = 4096, .partitions = 2});
  CHECK(feed.capacity() == 1024 && feed.partitions() == 2);
  const std::vector<int> pair{2, 3};
  CHECK(feed.write(1).count == 1 && feed.write(pair).count == 2);
  CHECK(feed.write_for(60s, 4) && feed.write_for(60s, pair));
  CHECK(feed.try_write(5) && feed.try_write(pair));
  CHECK(feed.write(6, 1) && feed.write_for(60s, 7, 1) && feed.try_write(8, 1));
  CHECK(feed.write(pair, 1) && feed.write_for(60s, pair, 1) && feed.try_write(pair, 1));
  CHECK(feed.stats() == FeedStats{.written = 18, .read = 0});

  const Reader<int> first = feed.reader(0);
  const Reader<int> second = Reader<int>(feed.reader().handle()).partition(1);
  HAS_TYPE(first.handle(), unsigned long long);
  CHECK(first.partitions() == 2);
  int value = 0;
  std::vector<int> values(8);
  CHECK(first.read(value) && value == 1 && second.try_read(value) && value == 6);
  for (unsigned got = 0; got < 8;) got += first.read(SingleThread{}, &values[got], 8 - got).count;
  CHECK(values == std::vector{2, 3, 4, 2, 3, 5, 2, 3});
  for (unsigned got = 0; got < 8;)
    got += second.try_read(SingleThread{}, &values[got], 8 - got).count;
  CHECK(values == std::vector{7, 8, 2, 3, 2, 3, 2, 3});
  const ReadResult nothing = first.try_read(value);
  CHECK(!nothing && !nothing.ended && !nothing.stopped);

  feed.close();
  const ReadResult end = first.read(value);
  CHECK(!end && end.ended && !end.stopped);
  CHECK_THROWS(std::logic_error, feed.write(9));
  const FeedStats stats = feed.finish();
  HAS_TYPE(feed.finish_for(0s), std::optional<FeedStats>);
  CHECK(stats == FeedStats{.written = 18, .read = 18} && feed.finish_for(60s) == stats);
}

void reservations_are_filled_in_place() {
  CHECK(!Reservation<int>());
  Feed<int> feed({.capacity_bytes = 2 * sizeof(int), .backend = Backend::cpu});
  Reservation<int> room = feed.reserve(2);
  CHECK(room && room.size() == 2 && room.begin() == room.data() && room.end() == room.data() + 2);
  room[0] = 7;
  CHECK_THROWS(std::logic_error, room.commit(3));
  room.commit(1);
  CHECK(!room && feed.write(8));
  CHECK(feed.reserve_for(0s, 1).timed_out() && feed.try_write(9).timed_out);
  int value = 0;
  CHECK(feed.reader().read(value) && value == 7);

  static_assert(noexcept(feed.request_stop()) && noexcept(feed.cancel()) && noexcept(feed.close()));
  feed.request_stop();
  CHECK(feed.reserve(1, 0).stopped() && feed.reserve_for(0s, 1, 0).stopped());
  CHECK(feed.write(9).stopped && Reader<int>().read(value).stopped);
}

void a_stall_is_reported_and_can_cancel() {
  Feed<int> feed({.capacity_bytes = sizeof(int),
                  .partitions = 1,
                  .backend = Backend::cpu,
                  .device = std::nullopt,
                  .stall_timeout = 10ms,
                  .on_stall = [](const Stall& stall) {
                    CHECK(stall.cause == StallCause::reader);
                    stall.cancel();
                  }});
  const WriteResult result = feed.write(std::vector{1, 2});
  CHECK(result.count == 1 && result.stopped);
}

void unread_records_are_a_failure_unless_cancelled() {
  CHECK_THROWS(std::invalid_argument, Feed<int>({.partitions = 0, .backend = Backend::cpu}));
  Feed<int> failing({.backend = Backend::cpu});
  failing.write(1);
  CHECK_THROWS(Error, failing.finish());

  Channel<char> channel({.backend = Backend::cpu});
  Feed<int> cancelled(channel);
  cancelled.write(1);
  cancelled.cancel();
  CHECK(cancelled.finish() == FeedStats{.written = 1, .read = 0} && channel.stats().cancelled);
}

const bool added =
    api::add({"feed",
              {every_way_to_write_meets_every_way_to_read, reservations_are_filled_in_place,
               a_stall_is_reported_and_can_cancel, unread_records_are_a_failure_unless_cancelled}});

}  // namespace
