// The sequence workload: each thread numbers its values, and the callback checks every one.
#include <atomic>
#include <string>
#include <vector>

#include "common/launcher.cuh"
#include "common/process.hpp"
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

struct Produce {
  using Shared = hoststream::Stage<Value>;
  hoststream::Writer<Value> out;
  u64 total;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& stage) const {
    hoststream::BufferedWriter buffered(block, out, stage);
    const u64 share = total / me.count + (me.index < total % me.count ? 1 : 0);
    for (u64 number = 0; number < share && !out.stop_requested(); ++number) {
      buffered.push({number, me.index, checksum(me.index, number)});
    }
  }
};

/// A producer stays on one partition, so partitions may call this side by side.
class Verifier {
 public:
  explicit Verifier(u32 producers) : next_(producers) {}

  void check(hoststream::Records<Value> values) {
    u64 skipped = 0;
    for (const Value& value : values) {
      if (value.producer >= next_.size() || value.number < next_[value.producer] ||
          value.checksum != checksum(value.producer, value.number)) {
        ++wrong_;
        continue;
      }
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
  const app::Grid grid = launcher.grid_for<Produce>(2, settings.channel.partitions);
  Verifier verifier(grid.size());
  channel.subscribe_batches(
      [&](hoststream::Records<Value> values) {
        monitor.note_value();
        verifier.check(values);
      },
      {.concurrent = true});
  if (settings.print) channel.subscribe_batches(print);
  const auto sink = settings.output.open<Value>();
  if (sink) sink->attach(channel);

  const Produce body{channel.writer(), settings.count.value_or(UINT64_MAX)};
  Summary summary = monitor.run(channel, [&] {
    launcher.launch(grid, body);
    launcher.wait();
  });

  if (sink) summary.output = {sink->name(), sink->stored()};
  summary.problem = verifier.problem(summary.stats);
  const u64 counted = summary.stats.delivered + summary.stats.dropped;
  if (summary.problem.empty() && !summary.stopped && counted != body.total) {
    summary.problem = std::to_string(counted) + " values came, of " + std::to_string(body.total);
  }
  return summary;
}

}  // namespace demo
