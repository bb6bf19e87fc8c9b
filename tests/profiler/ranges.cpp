// A profiler sees one range for each run of callbacks, and one for each batch that is copied.
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

#include "recorder.hpp"

int main() {
  constexpr std::uint64_t records = 10'000;
  std::uint64_t runs = 0;
  std::uint64_t calls_in_a_range = 0;

  hoststream::Channel<std::uint64_t> channel({.mode = hoststream::Mode::batch,
                                              .backend = hoststream::Backend::cpu,
                                              .linger = std::chrono::hours(1)});
  channel.subscribe([&](std::uint64_t /*record*/) {
    if (current_range() == "hoststream/callbacks") ++calls_in_a_range;
  });
  channel.subscribe_batches([&](hoststream::Records<std::uint64_t> /*run*/) { ++runs; });
  const auto out = channel.writer();
  for (std::uint64_t i = 0; i < records; ++i) out.push(i);
  channel.finish();

  int failures = 0;
  const auto expect = [&](const char* what, std::uintmax_t seen, std::uintmax_t wanted) {
    std::printf("%s: %ju, expected %ju\n", what, seen, wanted);
    if (seen != wanted) ++failures;
  };
  const RangeTotals callbacks = totals_of("hoststream/callbacks");
  expect("calls inside a range", calls_in_a_range, records);
  expect("ranges of two subscribers", callbacks.ended, 2 * runs);
  expect("records in them", callbacks.payload, 2 * records);
  expect("bytes copied", totals_of("hoststream/batch copy").payload, records * sizeof records);
  return failures;
}
