// The usual cast of a Resident's test: a kernel that passes records on, and counts its launches.
#pragma once

#include <hoststream/resident.hpp>
#include <optional>

#include "support/relay.cuh"

using hoststream::Resident;

/// A count that bodies raise and the host reads while they run. One thread at a time raises it.
class Counter {
 public:
  HOSTSTREAM_HOST_DEVICE void raise() const {
    using namespace hoststream::detail;
    store<Scope::system, Order::release>(*word_, value() + 1);
  }
  HOSTSTREAM_HOST_DEVICE u64 value() const {
    using namespace hoststream::detail;
    return load<Scope::system, Order::acquire>(*word_);
  }
  [[nodiscard]] bool eventually_rises_by(u64 steps) const {
    const u64 goal = value() + steps;
    return eventually([&] { return value() >= goal; });
  }

 private:
  u64* word_ = mapped<u64>();
};

/// Runs a body in every slice of a Resident, and counts the slices.
template <class Body>
struct Counting {
  Body body;
  Counter slices;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (t.index == 0) slices.raise();
    body(t);
  }
};

template <class T, class Body>
Resident in_slices(Channel<T>& channel, Grid grid, Body body, Counter slices = {},
                   hoststream::Seconds slice = hoststream::SliceOptions{}.slice) {
  const Counting<Body> counting{body, slices};
  return Resident(channel, [=](CUstream_st* stream) { launch_on(stream, grid, counting); },
                  {slice});
}

/// How often a block's reads have ended in each way other than a pause.
struct Endings {
  u32 clean;
  u32 stopped;
};

/// Block b reads partition b, and pushes its records in order.
struct EchoAndTell {
  Reader<Item> feed;
  Writer<Item> out;
  Reading reading;
  Endings* endings;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    const u32 block = t.index / t.size();
    const ReadResult got = Echo<>::pass_on(t, feed.partition(block), out, reading);
    if (t.rank == 0 && !got.paused) ++(got.stopped ? endings[block].stopped : endings[block].clean);
  }
};

struct SlicedRelay : Relay<> {
  using Relay::Relay;

  void start(Reading reading = Reading::by_block,
             hoststream::Seconds slice = hoststream::SliceOptions{}.slice) {
    const EchoAndTell body{feed.reader(), channel.writer(), reading, endings};
    resident = in_slices(channel, Grid{grid.blocks, scaled(70U, 2U)}, body, slices, slice);
  }

  /// Writes the next `count` samples to the first partition.
  void write(u32 count) {
    REQUIRE(feed.write(samples(count, 0, written)).count == count);
    written += count;
  }
  /// Writes some samples, and waits for them to come back.
  void ask() {
    write(10);
    REQUIRE(eventually([&] { return channel.stats().delivered == written; }));
  }

  void check_endings(u32 clean, u32 stopped_too) const {
    for (u32 block = 0; block < grid.blocks; ++block) {
      CHECK(endings[block].clean == clean);
      CHECK(endings[block].stopped == stopped_too);
    }
  }
  /// Ends the feed, and checks that all from `write` has come back once.
  void check_answered() {
    CHECK(feed.finish() == FeedStats{written, written});
    CHECK(ledger.count == written);
    ledger.check_gapless();
    check_endings(1, 0);
  }

  Endings* endings = mapped<Endings>(grid.blocks);
  Counter slices;
  u32 written = 0;
  std::optional<Resident> resident;
};
