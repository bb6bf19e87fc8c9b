// Reads that wait for a limited time.
#include "support/slices.cuh"

namespace {

/// Passes records on, and counts each time that none has come for a while.
struct CountQuiet {
  Reader<Item> in;
  Writer<Item> out;
  Reading reading;
  u64 nanoseconds;
  Counter quiet;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (reading == Reading::by_thread && t.rank != 0) return;
    Item* const items = t.stage<Echo<>::Buffer>().records;
    for (ReadResult got; !got.ended;) {
      got = reading == Reading::by_block ? in.read_for(nanoseconds, t, items, 4)
                                         : in.read_for(nanoseconds, *items);
      for (u32 i = 0; t.rank == 0 && i < got.count; ++i) out.push(items[i]);
      if (t.rank == 0 && !got && !got.ended) quiet.raise();
    }
  }
};

}  // namespace

TEST_SUITE_BEGIN("feed-reading");

TEST_CASE("read_for gives up when the input is quiet, and loses no record") {
  const Reading reading = either_reading();
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  const Counter quiet;
  relay.producers.launch(
      Grid{1, scaled(70U, 2U)},
      CountQuiet{relay.feed.reader(), relay.channel.writer(), reading, 1'000'000, quiet});
  for (int round = 0; round < 3; ++round) {
    CHECK(quiet.eventually_rises_by(2));
    relay.ask();
  }
  relay.check_echoed(30);
}

TEST_CASE("read_for with a long timeout waits for records and for the end") {
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  const Counter quiet;
  relay.producers.launch(Grid{}, CountQuiet{relay.feed.reader(), relay.channel.writer(),
                                            Reading::by_thread, ~u64{0}, quiet});
  relay.ask();
  relay.ask();
  relay.check_echoed(20);
  CHECK(quiet.value() == 0);
}

TEST_CASE("under a Resident, read_for waits on through many slices") {
  const Reading reading = either_reading();
  SlicedRelay relay;
  relay.ledger.listen_to(relay.channel);
  const Counter quiet;
  const CountQuiet body{relay.feed.reader(), relay.channel.writer(), reading, 200'000'000, quiet};
  const Resident resident =
      in_slices(relay.channel, Grid{1, scaled(70U, 2U)}, body, relay.slices, 1ms);
  CHECK(relay.slices.eventually_rises_by(5));
  const auto start = std::chrono::steady_clock::now();
  relay.ask();
  const u64 before = quiet.value();
  CHECK(eventually([&] { return quiet.value() >= before + 2; }));
  CHECK(std::chrono::steady_clock::now() - start >= 400ms);  // Each wait has started afresh.
  relay.feed.finish();
}

TEST_SUITE_END();
