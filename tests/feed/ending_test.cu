#include <future>
#include <optional>

#include "support/relay.cuh"
#include "support/stall_log.hpp"

using hoststream::StallCause;

namespace {

/// Writes until the feed refuses.
WriteResult write_for_ever(Feed<Item>& feed) {
  for (u32 i = 0;; ++i) {
    if (const WriteResult result = feed.write(Item::make(0, i)); !result) return result;
  }
}

}  // namespace

TEST_SUITE_BEGIN("feed-ending");

TEST_CASE("a stop or a cancel of either frees a parked reader") {
  const Reading reading = either_reading();
  for (int way = 0; way < 4; ++way) {
    Relay<> relay({.partitions = 2});
    relay.ledger.listen_to(relay.channel);
    relay.echo(reading);
    relay.write_all(1);
    REQUIRE(eventually([&] { return relay.channel.stats().delivered == 2; }));
    if (way == 0) relay.channel.request_stop();
    if (way == 1) relay.channel.cancel();
    if (way == 2) relay.feed.request_stop();
    if (way == 3) relay.feed.cancel();
    CHECK(relay.finish().delivered == 2);
    CHECK(relay.stopped.raised());
    CHECK(relay.feed.write(Item{}).stopped);
    CHECK(relay.feed.reserve(1).stopped());
  }
}

TEST_CASE("a stop frees a blocked writer, and what was not read is counted") {
  Feed<Item> feed(on_its_own({.capacity_bytes = 5 * sizeof(Item)}));
  auto writer = std::async(std::launch::async, [&] { return feed.write(Relay<>::samples(9)); });
  REQUIRE(eventually([&] { return feed.stats().written == 5; }));
  feed.request_stop();
  const WriteResult result = writer.get();
  CHECK(result.stopped);
  CHECK(result.count == 5);
  CHECK(feed.finish() == FeedStats{.written = 5});
}

TEST_CASE("a callback that throws frees a parked kernel, and the writer gets the exception") {
  Relay<> relay({.capacity_bytes = 4 * sizeof(Item)});
  relay.channel.subscribe([](const Item&) { throw std::range_error("from the callback"); });
  relay.echo(either_reading());
  relay.feed.write(Item{});
  relay.producers.wait();
  CHECK(relay.stopped.raised());
  CHECK_THROWS_AS(relay.feed.write(Item{}), std::range_error);
  CHECK_THROWS_AS(relay.feed.finish(), std::range_error);
}

TEST_CASE("a kernel that exits wakes a blocked writer with an error") {
  Producers producers;
  Channel<Item> channel(under_test());
  const FeedOptions options{.capacity_bytes = 8 * sizeof(Item)};
  std::optional<Feed<Item>> feed;
  SUBCASE("made from a channel") { feed.emplace(channel, options); }
  SUBCASE("on its own") { feed.emplace(on_its_own(options)); }
  if (!feed) return;
  const auto in = feed->reader();
  const Flag full;
  producers.launch(
      Grid{}, BODY {
        Item item;
        for (int i = 0; i < 3 && in.read(item);) ++i;
        full.await();
      });
  producers.watch(*feed);
  auto writer = std::async(std::launch::async, [&] { write_for_ever(*feed); });
  REQUIRE(eventually([&] { return feed->stats().written == 11; }));
  full.raise();
  CHECK_SAYS(thrown<hoststream::Error>([&] { writer.get(); }), "left 8 records unread");
  producers.wait();
  CHECK_THROWS_AS(feed->finish(), hoststream::Error);
  CHECK(feed->stats() == FeedStats{11, 3});
}

TEST_CASE("records that no kernel has read fail the channel, and none can follow its end") {
  Channel<Item> channel(under_test());
  Feed<Item> feed(channel);
  SUBCASE("unread") {
    feed.write(Item{});
    CHECK_SAYS(thrown<hoststream::Error>([&] { channel.finish(); }), "left 1 records unread");
  }
  SUBCASE("reserved before the end") {
    auto room = feed.reserve(3);
    channel.finish();
    CHECK_SAYS(thrown<hoststream::Error>([&] { room.commit(3); }), "readers have ended");
    CHECK(feed.stats() == FeedStats{});
  }
  SUBCASE("late") {
    channel.finish();
    CHECK_SAYS(thrown<hoststream::Error>([&] { feed.write(Item{}); }), "readers have ended");
    CHECK(feed.finish() == FeedStats{});
  }
}

TEST_CASE("a destroyed feed is still read to its end, and its ring is not lent out before") {
  Relay<> relay({.capacity_bytes = 4096});
  relay.ledger.listen_to(relay.channel);
  relay.write_all(200);
  const auto in = relay.feed.reader();
  relay.feed = Feed<Item>(relay.channel, {.capacity_bytes = 64});
  Feed<Item> next(on_its_own({.capacity_bytes = 4096}));
  next.write(relay.samples(256, 9));
  relay.producers.launch(Grid{}, Echo<>{in, relay.channel.writer()});
  relay.finish();
  relay.ledger.check_complete(200);
}

TEST_CASE(
    "cancelling and destroying a lone feed frees its kernel, and a late reader gets nothing") {
  Producers producers;
  Channel<Item> channel(under_test());
  const Flag parked_one_stopped;
  const Flag late_one_stopped;
  Reader<Item> in;
  {
    Feed<Item> feed(on_its_own({.capacity_bytes = 4096, .partitions = 2}));
    feed.write(Item{}, 1);
    in = feed.reader();
    producers.launch(Grid{}, Echo<>{in, channel.writer(), Reading::by_block, parked_one_stopped});
    feed.cancel();
  }
  producers.wait();
  CHECK(parked_one_stopped.raised());

  Feed<Item> next(on_its_own({.capacity_bytes = 4096, .partitions = 2}));
  next.write(Item::make(1, 1), 1);
  producers.launch(Grid{2, 1}, Echo<>{in, channel.writer(), Reading::by_thread, late_one_stopped});
  CHECK(producers.finish(channel) == Stats{});
  CHECK(late_one_stopped.raised());
  next.cancel();
}

TEST_CASE("a feed outlives its channel, and a reservation its feed") {
  std::optional<Channel<Item>> channel(std::in_place, under_test());
  std::optional<Feed<Item>> feed(std::in_place, *channel, FeedOptions{.partitions = 2});
  auto room = feed->reserve(3);
  channel.reset();
  CHECK(feed->write(Item{}, 1).stopped);
  CHECK(feed->finish() == FeedStats{});
  feed.reset();
  room[2] = Item{};
  CHECK_SAYS(thrown<std::logic_error>([&] { room.commit(3); }), "closed");
}

TEST_CASE("feeds come and go on one ring, read or not") {
  hoststream::trim_cache();
  for (int i = 0; i < 100; ++i) {
    Feed<Item> feed(on_its_own({.capacity_bytes = 1 << 20}));
    if (i % 2 == 0) feed.write(Item{});
  }
  CHECK(hoststream::trim_cache() < 3 << 20);
}

TEST_CASE("a feed that was read to the last record frees its ring while its channel lives") {
  hoststream::trim_cache();
  Producers producers;
  Channel<Item> channel(under_test());
  {
    Feed<Item> feed(channel);
    feed.write(Item{});
    const auto in = feed.reader();
    producers.launch(
        Grid{}, BODY {
          Item item;
          (void)in.read(item);
        });
    producers.wait();
  }
  CHECK(hoststream::trim_cache() > 4 << 20);
}

TEST_CASE("a cancel just before the close does not pass for a clean end") {
  for (int i = 0; i < 20; ++i) {
    Relay<> relay;
    relay.echo();
    relay.write_all(1);
    REQUIRE(eventually([&] { return relay.feed.stats().read == 1; }));
    relay.feed.cancel();
    relay.feed.close();
    relay.producers.wait();
    CHECK(relay.stopped.raised());
  }
}

TEST_CASE(
    "a cancel does not pass for a clean end when a later channel takes its channel's memory") {
  const hoststream::Options options{.capacity_bytes = 4096};
  Channel<Item> results(under_test());
  Producers producers;
  for (int i = 0; i < 30; ++i) {
    const Flag stopped;
    {
      Channel<Item> channel(under_test(options));
      Feed<Item> feed(channel, {.capacity_bytes = 64});
      feed.write(Item{});
      producers.launch(Grid{},
                       Echo<>{feed.reader(), results.writer(), Reading::by_thread, stopped});
      REQUIRE(results.receive());
      std::this_thread::sleep_for(1ms);  // Time for the reader to start napping between its polls.
      channel.cancel();
    }
    const std::array later{Channel<Item>(under_test(options)), Channel<Item>(under_test(options))};
    producers.wait();
    CHECK(stopped.raised());
  }
}

TEST_CASE("the reader of a cancelled feed stays stopped once the feed's memory is freed") {
  Relay<> relay;
  const auto in = relay.feed.reader();
  relay.channel.cancel();
  relay.feed = Feed<Item>(relay.channel, {.capacity_bytes = 64});
  hoststream::trim_cache();
  relay.producers.launch(Grid{},
                         Echo<>{in, relay.channel.writer(), Reading::by_thread, relay.stopped});
  relay.producers.wait();
  CHECK(relay.stopped.raised());
}

TEST_CASE("a parked reader is no stall while results flow") {
  StallLog log;
  Relay<> relay({}, log.watch({}, StallLog::carry_on));
  const auto out = relay.channel.writer();
  const auto in = relay.feed.reader();
  relay.feed.write(Item{});
  relay.producers.launch(
      Grid{2, 1}, BODY {
        for (Item item; t.index == 0 && in.read(item);) continue;
        while (t.index == 1 && out.push({}) == PushResult::ok) hoststream::detail::pause(1'000'000);
      });
  for (u64 received = 0; received < 400;) received += relay.channel.receive().records().size();
  CHECK(log.count == 0);
}

TEST_CASE("a writer that nobody reads for is reported, and a cancel frees it") {
  StallLog log;
  const hoststream::Options watched = log.watch({}, StallLog::cancel);
  Feed<Item> feed(on_its_own({.capacity_bytes = 4096,
                              .stall_timeout = watched.stall_timeout,
                              .on_stall = watched.on_stall}));
  CHECK(write_for_ever(feed).stopped);
  log.expect(StallCause::reader, "no kernel reads");
}

TEST_CASE("a partition without a reader is reported, though the others move") {
  StallLog log;
  Relay<> relay({.partitions = 2}, log.watch({}, StallLog::cancel));
  relay.ledger.listen_to(relay.channel);
  relay.producers.launch(Grid{}, Echo<>{relay.feed.reader(), relay.channel.writer()});
  relay.feed.write(Item{}, 1);
  CHECK(write_for_ever(relay.feed).stopped);
  log.expect(StallCause::reader, "feed partition 1");
}

TEST_CASE("a writer behind a forgotten reservation is reported") {
  StallLog log;
  Relay<> relay({}, log.watch({}, StallLog::cancel));
  const auto forgotten = relay.feed.reserve(1);
  CHECK(std::async(std::launch::async, [&] { return relay.feed.write(Item{}); }).get().stopped);
  log.expect(StallCause::reservation, "has not been committed");
}

TEST_CASE("waiting for a kernel whose feed was left open is reported") {
  StallLog log;
  Relay<> relay({.partitions = 2}, log.watch({}, StallLog::cancel));
  relay.echo();
  relay.write_all(5);
  relay.producers.close(relay.channel);
  relay.receive_all();
  relay.ledger.check_complete(5);
  log.expect(StallCause::open_feed, "Close the feed first");
}

TEST_CASE("a blocked callback is reported as that, and a quiet feed not at all") {
  StallLog log;
  Relay<> relay({.capacity_bytes = 64}, log.watch({.capacity_bytes = 64}, StallLog::carry_on));
  const Flag go_on;
  relay.channel.subscribe([&](const Item& item) {
    go_on.await();
    relay.ledger.see(item);
  });
  relay.echo();
  const std::vector<Item> items = relay.samples(40);
  const std::size_t written = relay.feed.write_for(400ms, items).count;
  log.expect(StallCause::callback, "has not returned");
  go_on.raise();
  relay.feed.write(std::span(items).subspan(written));
  std::this_thread::sleep_for(300ms);
  relay.check_echoed(40);
  CHECK(log.count == 1);
}

TEST_SUITE_END();
