// One-way latency at a paced rate. Each record carries the time at which it was due, so a producer
// that falls behind counts as late too.
#include <cmath>

#include "gpu.cuh"

namespace bench {
namespace {

struct Stamp {
  u64 due;
  u64 check;
};

/// Blocks take turns to push one record a thread, `interval` nanoseconds apart.
struct Pace {
  u64 start;
  double interval;
  u32 turns;
};

template <class Sink>
__device__ void push_when_due(Sink& sink, Pace pace) {
  for (u32 turn = blockIdx.x; turn < pace.turns; turn += gridDim.x) {
    const u64 due = pace.start + static_cast<u64>(turn * pace.interval);
    while (app::producer_time() < due) {
    }
    __syncwarp();
    sink.push({due, ~due});
  }
}

__global__ void paced(hoststream::Writer<Stamp> out, Pace pace, bool buffered) {
  __shared__ hoststream::Stage<Stamp> stage;
  if (buffered) {
    hoststream::BufferedWriter writer(app::ThisBlock{}, out, stage);
    push_when_due(writer, pace);
  } else {
    push_when_due(out, pace);
  }
}

Figures measure(const hoststream::Options& options, bool buffered, app::Grid grid, Pace pace) {
  struct Arrival {
    double host;
    u64 due;
  };
  app::Launcher launcher(hoststream::Backend::cuda);
  hoststream::preload(paced);
  std::vector<Arrival> arrivals(pace.turns);
  u64 count = 0;
  u64 wrong = 0;

  hoststream::Channel<Stamp> channel(options);
  channel.subscribe_batches([&, each = grid.threads](hoststream::Records<Stamp> stamps) {
    for (const Stamp& stamp : stamps) wrong |= stamp.due ^ ~stamp.check;
    const double read = now();
    // A turn's records are due together, so one of them stands for all.
    for (u64 i = (each - count % each) % each; i < stamps.size(); i += each) {
      arrivals.at((count + i) / each) = {read, stamps[i].due};
    }
    count += stamps.size();
  });
  const auto out = channel.writer();
  const app::Moment before = app::align_clocks(launcher).required();
  pace.start = before.producer + 5'000'000;
  paced<<<grid.blocks, grid.threads, 0, launcher.streams().front()>>>(out, pace, buffered);
  channel.finish(launcher.streams());
  const app::Moment after = app::align_clocks(launcher).required();
  if (wrong != 0 || count != u64{pace.turns} * grid.threads) {
    throw std::runtime_error("the records read differ from those produced");
  }

  std::vector<double> seconds;
  for (std::size_t i = arrivals.size() / 50; i < arrivals.size(); ++i) {
    seconds.push_back(arrivals[i].host - app::as_host_time(arrivals[i].due, before, after));
  }
  Figures figures = percentiles(seconds);
  figures["clock_error_us"] = std::max(before.error, after.error) * 1e6;
  return figures;
}

}  // namespace

Figures one_way_latency(const Setup& setup) {
  constexpr double seconds = 0.1;
  const hoststream::Options options{.mode = setup.mode,
                                    .wait = hoststream::Wait::spin,
                                    .linger = hoststream::Seconds(0),
                                    .consumer_cpus = {latency_cpu()}};
  const double turns_a_second = setup.offered / 32;
  // Enough warps that each has at least 20 us for a push.
  const auto warps = static_cast<u32>(std::ceil(turns_a_second * 20e-6));
  return measure(options, setup.buffered, {warps, 32},
                 {0, 1e9 / turns_a_second, static_cast<u32>(turns_a_second * seconds)});
}

/// The floor under every one-way figure: how late a spinning thread is for times that it knows in
/// advance, because the system takes its core away.
Figures host_jitter(const Setup& /*setup*/) {
  std::vector<double> seconds(100'000);
  run_on_latency_cpu([&] {
    double due = now();
    for (double& late : seconds) {
      due += 1e-6;
      while ((late = now() - due) < 0) {
      }
    }
  });
  return percentiles(seconds);
}

Figures wake_latency(const Setup& setup) {
  // A little over 20 ms, so that records meet the poller's nap at every phase.
  return measure({.mode = setup.mode}, false, {1, 1}, {0, 20'037'000, 300});
}

}  // namespace bench
