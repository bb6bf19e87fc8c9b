// Throughput of a feed. The kernel adds up every byte, and the writers know the right sum.
#include <hoststream/feed.hpp>

#include "gpu.cuh"

namespace bench {
namespace {

using R = Record<16>;
constexpr u32 reader_threads = 512;
constexpr u32 records_a_read = 32 * KiB / sizeof(R);
constexpr u32 records_a_write = 64 * KiB / sizeof(R);

__global__ void __launch_bounds__(reader_threads) add_up(hoststream::Reader<R> in, Total* totals) {
  __shared__ alignas(16) R records[records_a_read];
  Total total;
  while (const auto got = in.read(app::ThisBlock{}, records, records_a_read)) {
    for (u32 i = threadIdx.x; i < got.count; i += blockDim.x) total.add(records[i]);
  }
  totals[blockIdx.x * blockDim.x + threadIdx.x] = total;
}

/// Copies from a source that stays in the cache. Five spans do not divide the ring, so laps differ.
Total write_spans(hoststream::Feed<R>& feed, int partition, u64 count) {
  constexpr u32 spans = 5;
  static const auto source = [] {
    std::array<std::pair<std::vector<R>, Total>, spans> made;
    for (u32 id = 0; id < spans * records_a_write; ++id) {
      auto& [records, total] = made.at(id / records_a_write);
      total.add(records.emplace_back(R::make(id)));
    }
    return made;
  }();
  Total total;
  for (u32 turn = 0; total.count < count; ++turn) {
    const auto& [records, sum] = source.at(turn % spans);
    feed.write(records, partition);
    total += sum;
  }
  return total;
}

/// Makes each record where it will be read.
Total fill_in_place(hoststream::Feed<R>& feed, int partition, u64 count) {
  for (u64 next = 0; next < count;) {
    auto room = feed.reserve(std::min<u64>(records_a_write, count - next), partition);
    for (R& record : room) {
      record = {{next, next + 1}};
      ++next;
    }
    room.commit(room.size());
  }
  return {count, count * count};  // The sum of the first odd numbers.
}

Figures measure(const Setup& setup, Total (*write)(hoststream::Feed<R>&, int, u64)) {
  app::Launcher launcher(hoststream::Backend::cuda);
  const std::size_t threads = std::size_t{reader_threads} * setup.partitions;
  const auto totals = launcher.allocate<Total>(threads);
  hoststream::Feed<R> feed({.capacity_bytes = setup.ring_bytes(), .partitions = setup.partitions});
  const auto stream = launcher.streams().front();

  add_up<<<setup.partitions, reader_threads, 0, stream>>>(feed.reader(), totals.get());
  feed.watch(stream);

  Trial trial(setup.partitions);
  run_on_threads(trial, setup.partitions, [&](int i) {
    trial.readings[i].total = write(feed, i, setup.bytes / sizeof(R) / setup.partitions);
  });
  feed.close();
  launcher.wait();
  trial.stop();
  feed.finish(stream);

  Figures figures = trial.figures<R>(gather(launcher, totals.get(), threads));
  figures.erase("first_value_us");
  return figures;
}

}  // namespace

Figures feed_write_rate(const Setup& setup) { return measure(setup, write_spans); }
Figures feed_reserve_rate(const Setup& setup) { return measure(setup, fill_in_place); }

}  // namespace bench
