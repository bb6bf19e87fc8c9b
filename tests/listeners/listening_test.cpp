// Listeners, with the test's own thread as the producer. Nothing in them depends on the backend.
#include <atomic>
#include <hoststream/channel.hpp>
#include <list>
#include <numeric>

#include "listeners/listener_thread.hpp"
#include "support/captured_stderr.hpp"
#include "support/footprint.hpp"
#include "support/stall_log.hpp"

using namespace hoststream;
using Number = std::uint64_t;

namespace {

/// Holds callbacks up until it is opened.
class Gate {
 public:
  void pass() {
    ++arrivals_;
    open_.wait(false);
  }
  void open() {
    open_ = true;
    open_.notify_all();
  }
  [[nodiscard]] bool eventually_holds() const {
    return eventually([&] { return arrivals_ > 0; });
  }

 private:
  std::atomic<bool> open_{false};
  std::atomic<int> arrivals_{0};
};

/// What a listener has heard, on a channel whose records are their own sequence numbers.
struct Heard {
  auto callback(Gate* gate = nullptr) {
    return [this, gate](Records<Number> records) {
      if (gate != nullptr) gate->pass();
      sizes.push_back(records.size());
      Number next = records.sequence();
      for (const Number number : records) wrong += number != next++ ? 1 : 0;
      numbers.insert(numbers.end(), records.begin(), records.end());
      count += records.size();
    };
  }
  void check_is(Number first, Number end) const {
    std::vector<Number> right(end - first);
    std::iota(right.begin(), right.end(), first);
    CHECK(wrong == 0);
    CHECK((numbers == right));
  }

  std::vector<Number> numbers;
  std::vector<std::size_t> sizes;
  int wrong = 0;
  std::atomic<Number> count{0};
};

struct Source : Channel<Number> {
  explicit Source(const Options& options = {}) : Channel(under_test(options)) {}
  void push(Number count, int partition = 0) {
    const Writer<Number> out = writer(partition);
    for (Number& next = pushed.at(partition); count != 0; --count) out.push(next++);
  }
  std::array<Number, 4> pushed{};
};

constexpr ListenOptions dropping{.overflow = Overflow::drop};

}  // namespace

TEST_SUITE_BEGIN("cpu-only");

TEST_CASE("every blocking listener gets every record, whatever its capacity") {
  Source channel({.capacity_bytes = 4096});
  std::array<Heard, 3> heard;
  std::array listeners{
      channel.listen(heard[0].callback()),
      channel.listen(heard[1].callback(), {.capacity_bytes = 100}),
      channel.listen(heard[2].callback(), {.capacity_bytes = 100, .min_records = 999})};
  channel.push(50'000);
  CHECK(channel.finish() == Stats{.delivered = 50'000});
  for (const Heard& one : heard) one.check_is(0, 50'000);  // The channel has waited for them.
  for (Listener& one : listeners) CHECK(one.finish() == ListenerStats{.delivered = 50'000});
}

TEST_CASE("a listener keeps each partition's order, and its calls never overlap") {
  Source channel({.capacity_bytes = 1024, .partitions = 4});
  std::array<Heard, 4> heard;
  Number calls = 0;  // Plain memory, for ThreadSanitizer.
  const Listener listener = channel.listen([&](Records<Number> records) {
    heard.at(records.partition()).callback()(records);
    ++calls;
  });
  {
    std::list<std::jthread> producers;
    for (int p = 0; p < 4; ++p) producers.emplace_back([&, p] { channel.push(20'000, p); });
  }
  channel.finish();
  for (const Heard& one : heard) one.check_is(0, 20'000);
}

TEST_CASE("a stuck dropping listener slows nobody, and then skips to the newest") {
  Source channel;
  Gate gate;
  Heard screen;
  Heard file;
  Listener stuck = channel.listen(screen.callback(&gate), {Overflow::drop, 100 * sizeof(Number)});
  const Listener lossless = channel.listen(file.callback());
  channel.push(1);
  REQUIRE(gate.eventually_holds());
  channel.push(199'999);
  channel.finish();
  file.check_is(0, 200'000);
  CHECK(stuck.stats().dropped > 0);
  gate.open();
  CHECK(stuck.finish() == ListenerStats{.delivered = 101, .dropped = 199'899});
  screen.numbers.erase(screen.numbers.begin());
  screen.check_is(199'900, 200'000);
}

TEST_CASE("a stuck listener's memory is bounded") {
  if (footprint::sanitized) return;
  Channel<std::array<char, 4096>> channel(under_test());
  Gate gate;
  const Listener stuck = channel.listen([&](auto) { gate.pass(); }, dropping);
  const auto push = [&](int count) {
    while (count-- != 0) channel.writer().push({});
    channel.drain();
  };
  push(4000);
  const auto before = footprint::resident_bytes();
  push(40'000);
  CHECK(footprint::resident_bytes() < before + (16 << 20));
  gate.open();
}

TEST_CASE("a stuck blocking listener is a reported stall, and slows the channel once it is full") {
  StallLog log;
  Source channel(log.watch({.capacity_bytes = 1024}, StallLog::carry_on));
  Gate gate;
  Heard heard;
  const Listener listener = channel.listen(heard.callback(&gate), {.capacity_bytes = 800});
  std::jthread producer([&] { channel.push(1000); });
  log.expect(StallCause::listener, "blocking listener");
  CHECK(eventually([&] { return channel.stats().fill == 1; }));
  CHECK(channel.stats().delivered <= 100);
  gate.open();
  producer.join();
  channel.finish();
  heard.check_is(0, 1000);
  CHECK(log.count == 1);
}

TEST_CASE("drain and finish wait for a blocking listener, and do not let it go on gathering") {
  Source channel;
  Gate gate;
  Heard heard;
  Listener listener = channel.listen(heard.callback(&gate), {.min_records = 1000});
  channel.push(10);
  CHECK_FALSE(channel.drain_for(20ms));
  gate.open();
  channel.drain();
  heard.check_is(0, 10);
  channel.push(5);
  CHECK_FALSE(listener.finish_for(10ms).has_value());
  channel.finish();
  CHECK(heard.sizes == std::vector<std::size_t>{10, 5});
}

TEST_CASE("records are gathered by count and by delay") {
  Overflow overflow = Overflow::block;
  SUBCASE("blocking") {}
  SUBCASE("dropping") { overflow = Overflow::drop; }
  Source channel;
  Heard by_count;
  Heard by_delay;
  Listener counting =
      channel.listen(by_count.callback(), {.overflow = overflow, .min_records = 100});
  Listener timing = channel.listen(
      by_delay.callback(), {.overflow = overflow, .min_records = 1'000'000, .max_delay = 5ms});
  for (Number round = 1; round <= 3; ++round) {
    channel.push(99);
    CHECK(eventually([&] { return by_delay.count == 100 * round - 1; }));
    CHECK(by_count.count == 100 * (round - 1));
    channel.push(1);
    CHECK(eventually([&] { return by_count.count == 100 * round; }));
  }
  channel.close();
  CHECK(counting.finish().delivered == 300);
  CHECK(timing.finish().delivered == 300);
  CHECK(by_count.sizes == std::vector<std::size_t>(3, 100));
}

TEST_CASE("a listener hears from its attaching to its detaching, which delivers its queue") {
  Source channel;
  Heard heard;
  channel.subscribe([](Number) {});
  channel.push(100);
  channel.drain();
  Listener listener = channel.listen(heard.callback(), {.min_records = 1000});
  channel.push(50);
  REQUIRE(eventually([&] { return channel.stats().delivered == 150; }));
  listener = {};
  heard.check_is(100, 150);
  channel.push(10);
  CHECK(channel.finish().delivered == 160);
  CHECK(channel.listen(heard.callback()).finish() == ListenerStats{});
  CHECK(listener.stats() == ListenerStats{});
  CHECK_THROWS_AS(listener.finish(), std::logic_error);
}

TEST_CASE("an early listener counts as a subscriber, and a late one may join a pulled channel") {
  Source channel;
  Heard heard;
  SUBCASE("early") {
    Listener listener = channel.listen(heard.callback());
    channel.push(1);
    CHECK_SAYS(thrown<std::logic_error>([&] { (void)channel.receive(0s); }), "listener");
    listener = {};
    channel.push(9);
    CHECK(channel.finish() == Stats{.delivered = 10});
  }
  SUBCASE("late") {
    channel.push(1);
    CHECK(channel.receive());
    const Listener listener = channel.listen(heard.callback(), {.capacity_bytes = 64});
    channel.push(999);
    channel.close();
    while (channel.receive()) {
    }
    CHECK(channel.finish() == Stats{.delivered = 1000});
    heard.check_is(1, 1000);
  }
}

TEST_CASE("a callback that throws ends only its listener") {
  Source channel({.capacity_bytes = 1024});
  Heard heard;
  Listener failing =
      channel.listen([](auto) { throw std::range_error("too high"); }, {.capacity_bytes = 8});
  const Listener other = channel.listen(heard.callback());
  channel.push(10'000);
  CHECK(channel.finish() == Stats{.delivered = 10'000});
  heard.check_is(0, 10'000);
  CHECK(failing.stats() == ListenerStats{.dropped = 1, .failed = true});

  const CapturedStderr captured;
  SUBCASE("finish rethrows it") {
    CHECK_THROWS_AS(failing.finish(), std::range_error);
    failing = {};
    CHECK(captured.text().empty());
  }
  SUBCASE("or else stderr tells of it") {
    failing = {};
    CHECK_SAYS(captured.text(), "nobody called its finish: too high");
  }
}

TEST_CASE("a cancel counts what was queued as dropped, and the channel's failure is rethrown") {
  Source channel;
  Heard heard;
  channel.subscribe([](Number number) {
    if (number == 10) throw std::range_error("too high");
  });
  Listener listener = channel.listen(heard.callback(), {.min_records = 1000});
  channel.push(11);
  CHECK_THROWS_AS(listener.finish(), std::range_error);
  CHECK(listener.stats() == ListenerStats{.dropped = 11, .cancelled = true});
}

TEST_CASE("a listener outlives its channel, and keeps what the channel had finished") {
  Gate gate;
  Heard heard;
  Listener listener;
  {
    Source channel;
    listener = channel.listen(heard.callback(&gate), dropping);
    channel.push(1);
    REQUIRE(gate.eventually_holds());
    channel.push(9);
    channel.finish();
  }
  gate.open();
  CHECK(listener.finish() == ListenerStats{.delivered = 10});
}

TEST_CASE("the end of a cancelled channel does not wait for a blocking listener's call") {
  Gate gate;
  Heard heard;
  Listener listener;
  {
    Source channel;
    listener = channel.listen(heard.callback(&gate));
    channel.push(1);
    REQUIRE(gate.eventually_holds());
    channel.cancel();
  }
  gate.open();
  CHECK(listener.finish().cancelled);
}

TEST_CASE("a callback may detach its own listener, but not wait for itself") {
  Source channel;
  Listener listener;
  Gate gate;
  int calls = 0;
  listener = channel.listen([&](auto) {
    CHECK_SAYS(thrown<std::logic_error>([&] { channel.drain(); }), "would wait for itself");
    CHECK_SAYS(thrown<std::logic_error>([&] { listener.finish(); }), "its own callback");
    gate.pass();
    listener = {};
    ++calls;
  });
  channel.push(1);
  REQUIRE(gate.eventually_holds());
  channel.push(9);
  REQUIRE(eventually([&] { return channel.stats().delivered == 10; }));
  gate.open();
  channel.finish();
  CHECK(calls == 1);
}

TEST_CASE("listeners that come and go take no room from a slow one") {
  Source channel;
  Gate gate;
  std::array<Heard, 2> slow;
  std::array listeners{channel.listen(slow[0].callback(&gate)),
                       channel.listen(slow[1].callback(&gate), dropping)};
  for (Number visit = 0; visit < 100; ++visit) {
    Heard heard;
    Listener visitor = channel.listen(heard.callback(), {.min_records = 10});
    channel.push(2);
    REQUIRE(eventually([&] { return channel.stats().delivered == 2 * visit + 2; }));
    visitor = {};
    heard.check_is(2 * visit, 2 * visit + 2);
  }
  gate.open();
  channel.close();
  for (Listener& one : listeners) CHECK(one.finish() == ListenerStats{.delivered = 200});
  for (const Heard& one : slow) one.check_is(0, 200);
}

TEST_CASE("a listener that is detaching gets none of the records that follow for others") {
  Source channel;
  Gate gate;
  Heard leaving;
  const Listener staying = channel.listen([](auto) {});
  const auto thread = detail::Access::raw(channel).listen(
      [hear = leaving.callback(&gate)](const detail::RawRecords& raw) {
        hear(Records<Number>(raw));
      },
      {});
  channel.push(1);
  REQUIRE(gate.eventually_holds());
  channel.push(4);
  REQUIRE(eventually([&] { return channel.stats().delivered == 5; }));
  CHECK_FALSE(thread->detach(0s));
  channel.push(5);
  REQUIRE(eventually([&] { return staying.stats().delivered == 10; }));
  gate.open();
  CHECK(thread->detach());
  leaving.check_is(0, 5);
}

TEST_CASE("a cancel ends an idle listener although a subscriber is stuck") {
  Source channel({.stall_timeout = forever});
  Gate gate;
  channel.subscribe([&](Number) { gate.pass(); });
  Listener listener = channel.listen([](auto) {});
  channel.push(1);
  REQUIRE(eventually([&] { return listener.stats().delivered == 1; }));
  channel.cancel();
  CHECK(listener.finish().cancelled);
  gate.open();
}

TEST_CASE("gathered messages are handed over once they take the capacity") {
  Channel<Message> channel(under_test());
  Listener listener = channel.listen([](auto) {}, {.capacity_bytes = 4096, .min_records = 1000});
  const std::string text(3000, 'x');
  channel.writer().push({text.data(), 3000});
  CHECK_FALSE(listener.finish_for(10ms).has_value());
  channel.writer().push({text.data(), 1200});
  CHECK(eventually([&] { return listener.stats().delivered == 2; }));
}

TEST_CASE("listeners get messages of every length whole") {
  Channel<Message> channel(under_test());
  const auto text_of = [](Number number) {
    return std::string(number % 7 == 0 ? Message::max_size - number : number % 100,
                       static_cast<char>(number));
  };
  std::array<Number, 3> right{};
  const auto check_into = [&](Number& count) {
    return [&](Records<Message> messages) {
      Number next = messages.sequence();
      for (const Message message : messages) {
        count += std::string(message.begin(), message.end()) == text_of(next++) ? 1 : 0;
      }
    };
  };
  const Listener tiny = channel.listen(check_into(right[0]), {.capacity_bytes = 16});
  const Listener gathering =
      channel.listen(check_into(right[1]), {.capacity_bytes = 1 << 20, .min_records = 500});
  Listener skipping = channel.listen(check_into(right[2]), {Overflow::drop, 100});
  for (Number number = 0; number < 1000; ++number) {
    const std::string text = text_of(number);
    channel.writer().push({text.data(), text.size()});
  }
  channel.finish();
  const ListenerStats skipped = skipping.finish();
  CHECK(skipped.delivered + skipped.dropped == 1000);
  CHECK(right == std::array<Number, 3>{1000, 1000, skipped.delivered});
}

TEST_CASE("bad options are refused, and leave no listener") {
  Source channel;
  const auto refusal = [&](const ListenOptions& options) {
    return thrown<std::invalid_argument>([&] { (void)channel.listen([](auto) {}, options); });
  };
  CHECK_SAYS(refusal({.capacity_bytes = 7}), "capacity_bytes is 7; allowed: 8 (one record) to");
  CHECK_SAYS(refusal({.capacity_bytes = SIZE_MAX}), "capacity_bytes is");
  CHECK_SAYS(refusal({.min_records = 0}), "min_records is 0; allowed: 1 to 134217728");
  CHECK_SAYS(refusal({.max_delay = -1s}), "max_delay is -1 s; allowed: 0 s or more");
  CHECK(channel.receive(0s).timed_out());
}

TEST_CASE("stats tell how long producers were blocked and how full each ring has been") {
  Source channel({.capacity_bytes = 1024 * sizeof(Number), .partitions = 3});
  std::array<Gate, 3> gates;
  channel.subscribe_batches([&](auto records) { gates.at(records.partition()).pass(); },
                            {.concurrent = true});
  channel.push(1, 1);
  REQUIRE(gates[1].eventually_holds());
  channel.push(512, 1);
  gates[1].open();  // Nobody has asked for stats while that ring was half full.
  channel.drain();
  {
    const std::jthread producer([&] { channel.push(2000, 0); });
    CHECK(eventually([&] { return channel.stats().blocked >= 200ms; }));
    gates[0].open();
  }
  const Stats all = channel.finish();
  CHECK(all == Stats{.delivered = 2513});
  CHECK(all.peak_fill == 1);
  CHECK(channel.partition_stats(0).blocked == all.blocked);
  CHECK(channel.partition_stats(0) == Stats{.delivered = 2000});
  CHECK(channel.partition_stats(1).peak_fill == doctest::Approx(0.5).epsilon(0.01));
  CHECK(channel.partition_stats(1).blocked == 0s);
  CHECK(channel.partition_stats(2).peak_fill == 0);
  CHECK_SAYS(thrown<std::invalid_argument>([&] { (void)channel.partition_stats(3); }), "0 to 2");
}

TEST_SUITE_END();
