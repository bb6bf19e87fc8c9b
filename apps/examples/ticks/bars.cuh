// Turns market ticks into one-second bars and alerts. It runs in a kernel, and on the CPU backend.
#pragma once

#include <hoststream/reader.cuh>
#include <hoststream/writer.cuh>

namespace ticks {

constexpr unsigned symbols = 4096;
/// Symbol s travels through partition `s % partitions`, in the order of time.
constexpr unsigned partitions = 32;
/// The ticks that a block reads at a time.
constexpr unsigned tile = 1024;
/// After this long without a tick, the open bars are surely complete.
constexpr unsigned long long quiet_nanoseconds = 5'000'000'000;

struct Tick {
  unsigned millisecond, symbol, price, size;
};

struct Bar {
  unsigned second, symbol, open, high, low, close, ticks, volume;
};

/// Reads one partition until the feed or the slice ends. `open_bars` has a zeroed bar for each
/// symbol. One thread owns each symbol, so a bar needs no atomics and sees its ticks in order.
template <class Block>
HOSTSTREAM_HOST_DEVICE void make_bars(const Block& block, unsigned partition, Tick* ticks,
                                      hoststream::Reader<Tick> feed, hoststream::Writer<Bar> bars,
                                      hoststream::Writer<Tick> alerts, Bar* open_bars) {
  const unsigned me = block.thread_rank();
  const unsigned threads = block.size();  // A power of two.
  const auto close_bar = [&](Bar& bar) {
    if (bar.ticks != 0) bars.push(bar);
    bar.ticks = 0;
  };
  const auto in = feed.partition(partition);
  while (true) {
    const auto got = in.read_for(quiet_nanoseconds, block, ticks, tile);
    if (got.paused) return;
    for (unsigned i = 0; i < got.count; ++i) {
      if ((ticks[i].symbol / partitions & (threads - 1)) != me) continue;
      const auto [millisecond, symbol, price, size] = ticks[i];
      Bar bar = open_bars[symbol];
      if (bar.second != millisecond / 1000) close_bar(bar);
      if (bar.ticks == 0) bar = {millisecond / 1000, symbol, price, price, price, price, 0, 0};
      // An alert is a tick that sets a new high, more than 5% above the bar's open.
      if (price > bar.high && price > bar.open + bar.open / 20) alerts.push_relaxed(ticks[i]);
      bar.high = price > bar.high ? price : bar.high;
      bar.low = price < bar.low ? price : bar.low;
      bar.close = price;
      bar.ticks += 1;
      bar.volume += size;
      open_bars[symbol] = bar;
    }
    // Bars of earlier seconds are complete. With no ticks, the input is quiet or over, and all are.
    const unsigned now = got ? ticks[got.count - 1].millisecond / 1000 : ~0U;
    for (unsigned s = me * partitions + partition; s < symbols; s += threads * partitions) {
      if (open_bars[s].second < now) close_bar(open_bars[s]);
    }
    if (got.ended) return;
  }
}

}  // namespace ticks
