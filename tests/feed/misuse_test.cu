#include <sys/wait.h>
#include <unistd.h>

#include "support/relay.cuh"

TEST_SUITE_BEGIN("feed-misuse");

TEST_CASE("a bad feed option or argument is refused by name") {
  Channel<Item> channel(under_test());
  const auto refusal = [&](const FeedOptions& options) {
    return thrown<std::invalid_argument>([&] { Feed<Item>(channel, options); });
  };
  CHECK_SAYS(refusal({.capacity_bytes = 15}), "capacity_bytes is 15");
  CHECK_SAYS(refusal({.capacity_bytes = SIZE_MAX}), "capacity_bytes");
  CHECK_SAYS(refusal({.partitions = 0}), "partitions is 0");
  CHECK_SAYS(refusal({.partitions = 1025}), "1 to 1024");
  CHECK_SAYS(refusal({.backend = scaled(hoststream::Backend::cpu, hoststream::Backend::cuda)}),
             "backend");
  CHECK_SAYS(refusal({.stall_timeout = 1s}), "takes the channel's");
  CHECK_SAYS(thrown<hoststream::Error>(
                 [&] { Feed<Item>(channel, {.capacity_bytes = 1 << 30, .partitions = 1024}); }),
             "cannot pin");

  Feed<Item> feed(channel, {.capacity_bytes = 16, .partitions = 1024});
  CHECK(feed.write(Item{}, 1023));
  CHECK_SAYS(thrown<std::invalid_argument>([&] { feed.write(Item{}, 1024); }), "0 to 1023");
  CHECK_THROWS_AS(std::ignore = feed.reader(-1), std::invalid_argument);
  CHECK_THROWS_AS(std::ignore = feed.reserve(0), std::invalid_argument);
}

TEST_CASE("a write after close, behind one's own reservation or to a moved feed throws") {
  Feed<Item> feed(on_its_own());
  auto room = feed.reserve(2);
  CHECK_SAYS(thrown<std::logic_error>([&] { feed.write(Item{}); }), "would wait for itself");
  CHECK(feed.write_for(1ms, Item{}).timed_out);
  CHECK_SAYS(thrown<std::logic_error>([&] { room.commit(3); }), "that has 2");
  room.commit(2);

  Feed<Item> moved = std::move(feed);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_SAYS(thrown<std::logic_error>([&] { feed.write(Item{}); }), "moved from");
  CHECK(moved.write(Item{}));
  moved.close();
  CHECK_SAYS(thrown<std::logic_error>([&] { moved.write(Item{}); }), "closed");
  CHECK(moved.stats() == FeedStats{.written = 3});
}

TEST_CASE("a reader made from the wrong handle fails the feed, and names both") {
  Relay<> relay;
  u64 handle = relay.feed.reader().handle();
  const char* found = "handle of a feed with records of 16 bytes";
  SUBCASE("another size") {}
  SUBCASE("a writer's") {
    handle = relay.channel.writer().handle();
    found = "handle of a channel";
  }
  const Flag stopped;
  relay.producers.launch(
      Grid{}, BODY {
        u32 record = 0;
        if (Reader<u32>(handle).read(record).stopped && Reader<u32>().read(record).stopped)
          stopped.raise();
      });
  const std::string said = thrown<std::logic_error>([&] { relay.finish(); });
  CHECK_SAYS(said, found);
  CHECK_SAYS(said, "a feed with records of 4 bytes");
  CHECK(stopped.raised());
}

TEST_CASE("a host thread reads only a CPU feed, and must choose among partitions") {
  Feed<Item> feed(on_its_own({.partitions = 2}));
  Item item;
  CHECK_SAYS(thrown<std::logic_error>([&] { std::ignore = feed.reader().try_read(item); }),
             scaled("used on the host", "which partition"));
}

TEST_CASE("a forked child cannot use a feed, but can destroy it") {
  Relay<> relay;
  auto room = relay.feed.reserve(1);
  const pid_t child = fork();
  if (child == 0) {
    const bool refused = thrown<std::logic_error>([&] { relay.feed.write(Item{}); }).find("fork") !=
                         std::string::npos;
    room = {};
    {
      const Feed<Item> destroyed = std::move(relay.feed);
    }
    _exit(refused ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  room = {};
  relay.ledger.listen_to(relay.channel);
  relay.echo();
  relay.write_all(10);
  relay.check_echoed(10);
}

TEST_SUITE_END();
