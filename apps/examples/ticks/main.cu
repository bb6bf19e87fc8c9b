// Usage: example_ticks [cuda|cpu] [SECONDS] [TICKS_A_MILLISECOND] [BARS.npy]
// Replays SECONDS of a made-up market as fast as it can, with that many ticks in each partition's
// millisecond. One listener records every bar, and another draws the newest on a terminal.
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <future>
#include <hoststream/feed.hpp>
#include <hoststream/npy.hpp>
#include <hoststream/resident.hpp>
#include <string>

#include "bars.cuh"
#include "common/launcher.cuh"

namespace ticks {

HOSTSTREAM_FIELDS(Bar, second, symbol, open, high, low, close, ticks, volume);

struct MakeBars {
  using Shared = Tick[tile];

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& shared) const {
    make_bars(block, me.index / block.size(), shared, feed, bars, alerts, open_bars);
  }

  hoststream::Reader<Tick> feed;
  hoststream::Writer<Bar> bars;
  hoststream::Writer<Tick> alerts;
  Bar* open_bars;
};

/// A partition's tick with this number. python/examples/ticks.py makes the same ones.
inline Tick make_tick(unsigned partition, unsigned millisecond, unsigned number) {
  const unsigned random = app::mix(number, partition);
  const unsigned symbol = (random >> 25) * partitions + partition;
  const unsigned spike = (random & 0xffff0) == 0 ? 2000 : 0;
  return {millisecond, symbol, 10'000 + symbol + (random >> 17 & 127) + spike,
          1 + (random >> 8 & 15)};
}

void draw(hoststream::Records<Bar> bars) {
  std::printf("\033[H\033[Jsecond symbol   open   high    low  close  volume\n");
  for (std::size_t i = bars.size() - std::min<std::size_t>(bars.size(), 20); i < bars.size(); ++i) {
    const Bar& b = bars[i];
    std::printf("%6u %6u %6u %6u %6u %6u %7u\n", b.second, b.symbol, b.open, b.high, b.low, b.close,
                b.volume);
  }
  std::fflush(stdout);
  std::this_thread::sleep_for(std::chrono::milliseconds(16));
}

double now() {
  return hoststream::Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

void run(hoststream::Backend backend, unsigned seconds, unsigned each, const std::string& path) {
  using namespace std::chrono_literals;
  // When each partition's milliseconds were written. The feed and the alerts' ring are far shorter.
  constexpr unsigned remembered = 1 << 16;
  std::vector<std::atomic<double>> written_at(std::size_t{partitions} * remembered);
  const auto stamp = [&](unsigned partition, unsigned millisecond) -> auto& {
    return written_at[partition * remembered + millisecond % remembered];
  };
  std::vector<double> delays;  // Of the first 100,000 alerts.
  hoststream::Channel<Tick> alerts({.backend = backend});
  alerts.subscribe([&](const Tick& tick) {
    const double delay = now() - stamp(tick.symbol % partitions, tick.millisecond);
    if (delays.size() < 100'000) delays.push_back(delay);
  });

  app::Launcher launcher(backend);
  const std::vector<Bar> zeros(symbols);
  const auto open_bars = launcher.allocate<Bar>(symbols);
  launcher.copy(open_bars.get(), zeros.data(), symbols * sizeof(Bar));

  const auto file = hoststream::npy_sink<Bar>(path);
  hoststream::Channel<Bar> bars({.backend = backend});
  auto recorder = bars.listen([&](hoststream::Records<Bar> some) { file.write(some); },
                              {.min_records = 100'000, .max_delay = 1s});
  hoststream::Listener screen;
  if (isatty(STDOUT_FILENO) != 0)
    screen = bars.listen(draw, {.overflow = hoststream::Overflow::drop});

  hoststream::Feed<Tick> feed(bars, {.capacity_bytes = 256 << 10, .partitions = partitions});
  const MakeBars body{feed.reader(), bars.writer(), alerts.writer(), open_bars.get()};
  const app::Grid grid{partitions, launcher.on_gpu() ? symbols / partitions : 1};
  const hoststream::Resident service(
      bars, [&](CUstream_st* stream) { app::Launcher::start(stream, grid, body); },
      launcher.slices());

  constexpr unsigned writers = 4;
  const auto write = [&](unsigned first) {
    std::vector<Tick> batch(each);
    for (unsigned millisecond = 0; millisecond < 1000 * seconds; ++millisecond) {
      for (unsigned p = first; p < partitions; p += writers) {
        for (unsigned i = 0; i < each; ++i)
          batch[i] = make_tick(p, millisecond, millisecond * each + i);
        stamp(p, millisecond) = now();
        feed.write(batch, static_cast<int>(p));
      }
    }
  };
  const double start = now();
  std::vector<std::future<void>> writing(writers);
  for (unsigned i = 0; i < writers; ++i) writing[i] = std::async(std::launch::async, write, i);
  for (auto& writer : writing) writer.get();
  const double count = static_cast<double>(feed.finish().read);
  const double rate = count / (now() - start);
  recorder.finish();
  file.flush();
  screen = {};

  const auto raised = static_cast<double>(alerts.finish().delivered);
  std::printf("%.0f ticks at %.1f M/s on the %s backend; %.0f bars; %.0f alerts", count, rate / 1e6,
              launcher.on_gpu() ? "cuda" : "cpu", static_cast<double>(file.stored()), raised);
  std::ranges::sort(delays);
  if (!delays.empty()) {
    std::printf(", after %.0f us (p50) and %.0f us (p99)", delays[delays.size() / 2] * 1e6,
                delays[delays.size() * 99 / 100] * 1e6);
  }
  std::printf("\n");
}

}  // namespace ticks

int main(int argc, char** argv) try {
  std::vector<std::string> words{"cuda", "30", "1024", "bars.npy"};
  std::copy_n(argv + 1, std::min(argc - 1, 4), words.begin());
  const auto number = [](const std::string& word) {
    const bool digits = word.size() <= 5 && word.find_first_not_of("0123456789") == word.npos;
    return digits && !word.empty() ? static_cast<unsigned>(std::stoul(word)) : 0;
  };
  if (argc > 5 || (words[0] != "cuda" && words[0] != "cpu") || number(words[1]) == 0 ||
      number(words[2]) == 0) {
    std::fprintf(stderr,
                 "usage: example_ticks [cuda|cpu] [SECONDS] [TICKS_A_MILLISECOND] [BARS.npy]\n"
                 "Both numbers are from 1 to 99999.\n");
    return 2;
  }
  ticks::run(words[0] == "cpu" ? hoststream::Backend::cpu : hoststream::Backend::cuda,
             number(words[1]), number(words[2]), words[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
