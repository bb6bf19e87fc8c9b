// The usual cast of a feed's test: a kernel that passes what it reads on to a channel.
#pragma once

#include <hoststream/feed.hpp>

#include "support/samples.cuh"

using hoststream::Feed;
using hoststream::FeedOptions;
using hoststream::FeedStats;
using hoststream::Reader;
using hoststream::ReadResult;
using hoststream::WriteResult;

enum class Reading : unsigned char { by_thread, by_block };

/// Block b reads partition b, and pushes its records in order.
template <class T = Item>
struct Echo {
  struct Buffer {
    static constexpr u32 most = sizeof(T) > 64 ? 2 : 37;
    alignas(16) T records[most];
  };

  Reader<T> feed;
  Writer<T> out;
  Reading reading = Reading::by_block;
  Flag stopped{};  ///< Raised if a reader ends by a stop.

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (pass_on(t, feed.partition(t.index / t.size()), out, reading).stopped) stopped.raise();
  }

  /// Gives the answer that has ended the reading.
  HOSTSTREAM_HOST_DEVICE static ReadResult pass_on(const Thread& t, const Reader<T>& in,
                                                   const Writer<T>& to, Reading how) {
    T* records = t.stage<Buffer>().records;
    ReadResult got;
    if (how == Reading::by_block) {
      while ((got = in.read(t, records, Buffer::most))) {
        for (u32 i = 0; t.rank == t.size() - 1 && i < got.count; ++i) to.push(records[i]);
      }
    } else if (t.rank == 0) {
      for (T record; (got = in.read(record));) to.push(record);
    }
    return got;
  }
};

/// A feed's partition p carries the samples of "producer" p.
template <class T = Item>
struct Relay : Rig<T> {
  explicit Relay(const FeedOptions& feed_options = {}, const hoststream::Options& options = {})
      : Rig<T>(options, Grid{static_cast<u32>(feed_options.partitions), 1}),
        feed(this->channel, feed_options) {}
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    this->channel.cancel();
    this->producers.wait();
  }

  void echo(Reading reading = Reading::by_block) {
    this->producers.launch(Grid{this->grid.blocks, scaled(70U, 2U)},
                           Echo<T>{feed.reader(), this->channel.writer(), reading, stopped});
  }

  static std::vector<T> samples(u32 count, u32 partition = 0, u32 first = 0) {
    std::vector<T> made(count);
    for (u32 i = 0; i < count; ++i) made[i] = T::make(partition, first + i);
    return made;
  }

  /// Writes `each` samples to every partition, in spans of many lengths.
  void write_all(u32 each) {
    for (u32 done = 0; done < each;) {
      const u32 count = std::min(each - done, 1 + mix(done, 7) % 200);
      for (u32 p = 0; p < this->grid.blocks; ++p) {
        REQUIRE(feed.write(samples(count, p, done), static_cast<int>(p)).count == count);
      }
      done += count;
    }
  }

  void check_echoed(u32 each) {
    feed.close();
    this->finish();
    this->ledger.check_complete(each);
    const u64 all = u64{each} * this->grid.blocks;
    CHECK(feed.finish() == FeedStats{all, all});
    CHECK_FALSE(stopped.raised());
  }

  Feed<T> feed;
  Flag stopped;
};

inline Reading either_reading() {
  Reading reading = Reading::by_block;
  SUBCASE("a block reads") {}
  SUBCASE("a thread reads") { reading = Reading::by_thread; }
  return reading;
}

/// Options for a feed that is made from no channel.
inline FeedOptions on_its_own(FeedOptions options = {}) {
  options.backend = under_test().backend;
  return options;
}
