// The sequence workload: each thread numbers its values, and the callback checks every one.
#include <atomic>
#include <bit>
#include <string>
#include <vector>

#include "common/launcher.cuh"
#include "common/process.hpp"
#include "stream_demo/latency.cuh"
#include "stream_demo/monitor.hpp"

namespace demo {
namespace {

using app::u32;
using app::u64;

struct Value {
  u64 number;
  u32 producer;
  u32 checksum;
};
HOSTSTREAM_FIELDS(Value, number, producer, checksum);

HOSTSTREAM_HOST_DEVICE u32 checksum(u32 producer, u64 number) {
  return app::mix(producer + 1, static_cast<u32>(number ^ number >> 32));
}

/// A thread's part of `total` values.
HOSTSTREAM_HOST_DEVICE u64 share_of(u64 total, app::Worker me) {
  return total / me.count + (me.index < total % me.count ? 1 : 0);
}

struct Produce {
  using Shared = hoststream::Stage<Value>;
  hoststream::Writer<Value> out;
  u64 total;
  PushTimes times;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& stage) const {
    hoststream::BufferedWriter buffered(block, out, stage);
    const u64 share = share_of(total, me);
    for (u64 number = 0; number < share && !out.stop_requested(); ++number) {
      times.note(me.index, number, [] { return app::producer_time(); });
      buffered.push({number, me.index, checksum(me.index, number)});
    }
  }
};

/// Blocks take turns, and each value is pushed when it is due. A stage would add the time that it
/// takes to fill, which at a low rate hides all else.
struct ProducePaced {
  struct Shared {};
  hoststream::Writer<Value> out;
  u64 total;
  PushTimes times;
  u64 start;
  double interval;  ///< Nanoseconds for each value.

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me,
                                         Shared& /*shared*/) const {
    const u64 share = share_of(total, me);
    const u32 first_of_block = me.index - block.thread_rank();
    for (u64 number = 0; number < share; ++number) {
      const auto before = static_cast<double>(number * me.count + first_of_block);
      const u64 due = start + static_cast<u64>(before * interval);
      // A look for a stop can take 2 us, so none is made just before the value is due.
      do {
        if (out.stop_requested()) return;
      } while (app::producer_time() + 5000 < due);
      while (app::producer_time() < due) {
      }
      block.sync();  // The wait may have split the warp.
      times.note(me.index, number, [&] { return due; });
      out.push({number, me.index, checksum(me.index, number)});
    }
  }
};

/// Enough threads that each has 20 us for a push, in blocks of one warp or less.
app::Grid paced_grid(const app::Launcher& launcher, double rate, int partitions) {
  const app::Grid most = launcher.grid_for<ProducePaced>(8, partitions);
  if (!launcher.on_gpu()) return most;
  const auto threads = static_cast<u32>(std::ceil(rate * 20e-6));
  const u32 each = std::bit_floor(std::clamp<u32>(threads / partitions, 1, 32));
  return {std::min(std::max<u32>((threads + each - 1) / each, partitions), most.blocks), each};
}

/// A producer stays on one partition, so partitions may call this side by side.
class Verifier {
 public:
  explicit Verifier(u32 producers) : next_(producers) {}

  void check(hoststream::Records<Value> values, LatencySample& latency) {
    u64 skipped = 0;
    const SamplePlaces places = latency.places();
    for (const Value& value : values) {
      if (value.producer >= next_.size() || value.number < next_[value.producer] ||
          value.checksum != checksum(value.producer, value.number)) {
        ++wrong_;
        continue;
      }
      if (places.samples(value.producer)) latency.note_read(value.producer, value.number);
      skipped += value.number - next_[value.producer];
      next_[value.producer] = value.number + 1;
    }
    if (skipped != 0) skipped_ += skipped;
  }

  [[nodiscard]] std::string problem(const hoststream::Stats& stats) const {
    if (wrong_ != 0) return std::to_string(wrong_) + " values were corrupt or out of order";
    if (skipped_ > stats.dropped) return std::to_string(skipped_ - stats.dropped) + " were lost";
    return "";
  }

 private:
  std::vector<u64> next_;
  std::atomic<u64> wrong_{0};
  std::atomic<u64> skipped_{0};
};

void print(hoststream::Records<Value> values) {
  std::string lines;
  for (const Value& value : values) {
    lines += std::to_string(value.producer) + ' ' + std::to_string(value.number) + '\n';
  }
  app::write_stdout(lines);
}

}  // namespace

Summary run_sequence(const Settings& settings) {
  Monitor monitor(settings);
  hoststream::Channel<Value> channel(settings.channel);
  app::Launcher launcher(settings.channel.backend);
  const int partitions = settings.channel.partitions;
  const app::Grid grid = settings.rate ? paced_grid(launcher, *settings.rate, partitions)
                                       : launcher.grid_for<Produce>(2, partitions);
  Verifier verifier(grid.size());
  LatencySample latency(launcher, grid);
  channel.subscribe_batches(
      [&](hoststream::Records<Value> values) {
        monitor.note_value();
        verifier.check(values, latency);
      },
      {.concurrent = true});
  if (settings.print) channel.subscribe_batches(print);
  const auto sink = settings.output.open<Value>();
  if (sink) sink->attach(channel);

  const Produce body{channel.writer(), settings.count.value_or(UINT64_MAX), latency.push_times()};
  Summary summary = monitor.run(channel, [&] {
    if (settings.rate) {
      // A millisecond lets the launch happen before the first value is due.
      const u64 start = latency.producer_now() + 1'000'000;
      launcher.launch(grid,
                      ProducePaced{body.out, body.total, body.times, start, 1e9 / *settings.rate});
    } else {
      launcher.launch(grid, body);
    }
    launcher.wait();
  });

  if (!summary.failure) summary.latency = latency.result();
  if (sink) summary.output = {sink->name(), sink->stored()};
  summary.problem = verifier.problem(summary.stats);
  const u64 counted = summary.stats.delivered + summary.stats.dropped;
  if (summary.problem.empty() && !summary.stopped && counted != body.total) {
    summary.problem = std::to_string(counted) + " values came, of " + std::to_string(body.total);
  }
  return summary;
}

}  // namespace demo
