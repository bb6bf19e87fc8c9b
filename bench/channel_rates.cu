// Throughput of a channel.
#include "workload.cuh"

namespace bench {
namespace {

enum class Way : unsigned char { push, relaxed, buffered };
enum class Pushers : unsigned char { all, some, one };

template <class R, Way How, Pushers Who = Pushers::all, unsigned StageBytes = 4 * KiB>
struct Produce {
  static constexpr bool staged = How == Way::buffered;
  struct Nothing {};
  using Shared = std::conditional_t<staged, hoststream::Stage<R, StageBytes>, Nothing>;
  // Each warp waits for its fence, so small pushes need all the warps that there is room for. A
  // lone thread would only wait for the registers that this spills.
  static constexpr int blocks_to_fit = Who == Pushers::one ? 1 : !staged && sizeof(R) <= 16 ? 8 : 0;
  hoststream::Writer<R> out;
  u32 ids;
  u32 lanes;
  Total* totals;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()([[maybe_unused]] const Block& block, app::Worker me,
                                         [[maybe_unused]] Shared& stage) const {
    if constexpr (staged && Who == Pushers::one) {
      hoststream::BufferedWriter buffered(hoststream::SingleThread{}, out, stage);
      push_all(buffered, {0, 1});
    } else if constexpr (staged) {
      hoststream::BufferedWriter buffered(block, out, stage);
      push_all(buffered, me);
    } else {
      push_all(out, me);
    }
  }

  template <class Sink>
  HOSTSTREAM_HOST_DEVICE void push_all(Sink& sink, app::Worker me) const {
    Total total;
    for (u32 id = me.index; id < ids; id += me.count) {
      if (Who == Pushers::some && app::mix(id, 2) >> 27 >= lanes) continue;
      const R record = R::make(id);
      total.add(record);
      if constexpr (How == Way::relaxed) {
        sink.push_relaxed(record);
      } else {
        sink.push(record);
      }
    }
    totals[me.index] = total;
  }
};

template <class R, Way How, Pushers Who = Pushers::all, unsigned StageBytes = 4 * KiB>
Figures measure(const Setup& setup) {
  using Body = Produce<R, How, Who, StageBytes>;
  app::Launcher launcher(setup.backend);
  const app::Grid grid = setup.blocks_each == 0
                             ? app::Grid{1, 1}
                             : launcher.grid_for<Body>(setup.blocks_each, setup.partitions);
  const auto totals = launcher.allocate<Total>(grid.size());

  Trial trial(setup.partitions);
  hoststream::Channel<R> channel(setup.options());
  const auto read = [&](hoststream::Records<R> records) {
    trial.readings[records.partition()].add(records.data(), records.size());
  };
  hoststream::Listener lossless;
  hoststream::Listener slow;
  if (setup.listeners > 1) {
    const auto draw = [](hoststream::Records<R>) {
      std::this_thread::sleep_for(std::chrono::milliseconds(16));
    };
    slow = channel.listen(draw, {.overflow = hoststream::Overflow::drop});
  }
  if (setup.listeners > 0) {
    lossless = channel.listen(read);
  } else if (setup.per_record) {  // With one partition. An empty batch subscriber notes the first
                                  // value.
    Reading& reading = trial.readings.front();
    channel.subscribe_batches([&](hoststream::Records<R>) {
      if (reading.first == 0) reading.first = now();
    });
    channel.subscribe([&total = reading.total](const R& record) { total.add(record); });
  } else {
    channel.subscribe_batches(read, {.concurrent = true});
  }
  const auto ids = static_cast<u32>(setup.bytes / sizeof(R) * 32 / setup.lanes);
  const Body body{channel.writer(), ids, setup.lanes, totals.get()};

  const double memory = resident_mib();
  trial.start();
  launcher.launch(grid, body);
  channel.drain(launcher.streams());
  trial.stop();
  const double grown = resident_mib() - memory;
  channel.finish();

  Figures figures = trial.figures<R>(gather(launcher, totals.get(), grid.size()));
  figures["memory_growth_mib"] = grown;
  return figures;
}

template <class R, Pushers Who>
Figures measure_any_way(const Setup& setup) {
  if (setup.buffered) return measure<R, Way::buffered, Who>(setup);
  return setup.relaxed ? measure<R, Way::relaxed, Who>(setup) : measure<R, Way::push, Who>(setup);
}

}  // namespace

Figures channel_rate(const Setup& setup) {
  if (setup.large_stage) return measure<Record<16>, Way::buffered, Pushers::all, 32 * KiB>(setup);
  if (setup.lanes < 32) return measure_any_way<Record<16>, Pushers::some>(setup);
  if (setup.blocks_each == 0) return measure_any_way<Record<8>, Pushers::one>(setup);
  if (setup.relaxed) return measure<Record<16>, Way::relaxed>(setup);
  return with_record(setup, [&]<class R>(R) {
    return setup.buffered ? measure<R, Way::buffered>(setup) : measure<R, Way::push>(setup);
  });
}

}  // namespace bench
