// Compares a sink behind a running kernel with its medium alone: plain `write` for a recording, and
// the client library's own asynchronous publishing for NATS. The two take turns.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <functional>
#include <hoststream/device.hpp>
#include <iomanip>
#include <sstream>
#include <system_error>
#include <vector>

#include "common/command_line.hpp"
#include "common/launcher.cuh"
#include "common/output.hpp"
#include "nats_baseline.hpp"

namespace bench {
namespace {

using app::u64;
using Clock = std::chrono::steady_clock;
using hoststream::Seconds;

constexpr const char* usage = R"(Usage: sink_bench --output TARGET [options]

Times a sink behind a kernel, against plain write or the NATS client alone with the same bytes.)";

constexpr const char* epilogue = R"(Examples:
  sink_bench --output /dev/shm/bench.npy
  sink_bench --output nats://127.0.0.1:4222/bench

After each run it deletes the file, or all messages on SUBJECT.0, so give it a subject of its own.)";

struct Sample {
  u64 id;
  u64 check;
};
HOSTSTREAM_FIELDS(Sample, id, check);

struct Produce {
  using Shared = hoststream::Stage<Sample>;
  hoststream::Writer<Sample> out;
  u64 total;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& stage) const {
    hoststream::BufferedWriter buffered(block, out, stage);
    for (u64 id = me.index; id < total; id += me.count) buffered.push({id, ~id});
  }
};

/// From the launch until `finish` has returned.
Seconds through_sink(const hoststream::Options& options, const hoststream::Sink<Sample>& sink,
                     u64 records) {
  hoststream::Channel<Sample> channel(options);
  sink.attach(channel);
  app::Launcher launcher(options.backend);
  const app::Grid grid = launcher.grid_for<Produce>(1, 1);
  const auto start = Clock::now();
  launcher.launch(grid, Produce{channel.writer(), records});
  channel.finish(launcher.streams());
  const Seconds took = Clock::now() - start;
  if (sink.stored() != records) throw std::runtime_error("the sink stored too few records");
  return took;
}

Seconds through_write(const std::string& path, std::span<const char> piece, u64 pieces) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL, 0666);
  const auto start = Clock::now();
  bool good = file >= 0;
  for (u64 i = 0; good && i < pieces; ++i) {
    good = write(file, piece.data(), piece.size()) == std::ssize(piece);
  }
  if (!good || fdatasync(file) != 0) throw std::runtime_error("cannot write '" + path + "'");
  const Seconds took = Clock::now() - start;
  close(file);
  return took;
}

struct Contender {
  std::string name;
  std::function<Seconds()> run;
  std::vector<double> rates{};  ///< In GB/s, sorted.

  [[nodiscard]] double median() const { return rates[rates.size() / 2]; }
};

/// The sink is the first contender, and is compared with the best of the others.
std::string report(const std::vector<Contender>& contenders, hoststream::Backend backend) {
  std::ostringstream out;
  out << "producer: "
      << (backend == hoststream::Backend::cuda ? hoststream::describe_device().name
                                               : "a host thread, no GPU")
      << "\n"
      << std::fixed << std::setprecision(2) << std::left;
  double best = 0;
  for (const Contender& each : contenders) {
    out << std::setw(24) << each.name << each.median() << " GB/s (" << each.rates.front() << " to "
        << each.rates.back() << ")\n";
    if (&each != &contenders.front()) best = std::max(best, each.median());
  }
  out << std::setw(24) << "sink_vs_alone" << contenders.front().median() / best << '\n';
  return out.str();
}

void run(const app::CommandLine& line) {
  const app::Output output = app::Output::from(line);
  if (!output.wanted()) throw app::UsageError("--output is missing");
  constexpr std::size_t longest_piece = 1000 << 10;  // NATS takes 1 MiB, with the headers.
  const u64 bytes = line.bytes("bytes");
  if (bytes < longest_piece) line.refuse("bytes", "1MiB or more");
  const u64 repeats = line.number("repeats", 1, 1000);
  const hoststream::Options options{.mode = line.choice<hoststream::Mode>("mode"),
                                    .backend = line.backend(),
                                    .on_stall = output.on_stall()};

  const std::vector<char> data(longest_piece, 'x');
  const auto sink = [&] {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): it is wanted
    return through_sink(options, *output.open<Sample>(), bytes / sizeof(Sample));
  };
  std::vector<Contender> contenders{{"sink", sink}};
  for (const std::size_t size : {std::size_t{64} << 10, std::size_t{256} << 10, longest_piece}) {
    contenders.push_back({"alone, " + std::to_string(size >> 10) + " KiB pieces", [&, size] {
                            const std::span piece(data.data(), size);
                            const u64 pieces = bytes / size;
                            const Seconds took = output.to_nats
                                                     ? through_client(output.target, piece, pieces)
                                                     : through_write(output.target, piece, pieces);
                            return took * static_cast<double>(bytes) /
                                   static_cast<double>(pieces * size);
                          }});
  }

  if (output.to_nats) {
    (void)output.open<Sample>();  // It creates the stream if there is none.
    require_empty(output.target);
  }
  for (u64 round = 0; round <= repeats && !app::interrupted(); ++round) {
    for (Contender& each : contenders) {
      const double rate = static_cast<double>(bytes) / each.run().count() / 1e9;
      if (round != 0) each.rates.insert(std::ranges::upper_bound(each.rates, rate), rate);
      output.to_nats ? purge(output.target) : void(std::filesystem::remove(output.target));
    }
  }
  if (!app::interrupted()) app::write_stdout(report(contenders, options.backend));
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return app::run_main("sink_bench", [&] {
    app::CommandLine line("sink_bench", bench::usage, bench::epilogue);
    app::Output::add_flags(line, "NAME.npy, or nats://host:port/subject");
    line.option("bytes", "SIZE", "1GiB", "what each run stores")
        .option("repeats", "N", "5", "the runs of each contender, after one to warm up")
        .option("mode", "MODE", "zerocopy", "zerocopy or batch")
        .option("backend", "NAME", "auto",
                "cuda, cpu (a host thread), or auto: cuda if there is a GPU");
    if (line.parse(argc, argv)) bench::run(line);
    return true;
  });
}
