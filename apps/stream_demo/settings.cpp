#include "stream_demo/settings.hpp"

#include <unistd.h>

#include <filesystem>

#include "common/command_line.hpp"
#include "common/input.hpp"

namespace demo {
namespace {

constexpr const char* usage = R"(Usage: stream_demo [options]

Streams values from a running kernel to a host callback, which verifies each one. Unless it is
told how to run, it also shows how soon values arrive at an easy pace, and how many arrive through
several partitions.)";

constexpr const char* epilogue = R"(Examples:
  stream_demo --mode=zerocopy
  stream_demo --compare --rate 1M
  stream_demo --mode=batch --partitions 4 --count 1000000000 --json
  stream_demo --count 1000000 --output values.npy
  stream_demo --workload=search --input big.log --pattern ERROR --print | sort -n

Ctrl-C stops the kernel, delivers what it has pushed, and prints the summary.
Exit status: 0 success, 1 a failed run or check, 2 bad usage, 128 + N after signal N.)";

void read_search(const app::CommandLine& line, Settings& settings) {
  if (!line.given("input") || !line.given("pattern")) {
    throw app::UsageError("--workload=search needs --input FILE and --pattern TEXT");
  }
  settings.input = line.text("input");
  settings.pattern = line.text("pattern");
  settings.relaxed = line.given("relaxed");
  if (settings.pattern.empty()) line.refuse("pattern", "at least one byte");
  settings.output.spare(settings.input);
  app::Input::check(settings.input);
  if (settings.rate) throw app::UsageError("--rate paces only --workload=sequence");
  if (settings.compare &&
      (settings.input == "-" || !std::filesystem::is_regular_file(settings.input))) {
    line.refuse("input", "a regular file, since --compare reads it twice");
  }
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  app::CommandLine line("stream_demo", usage, epilogue);
  line.option(
          "mode", "MODE", "zerocopy",
          "zerocopy: the kernel stores into host memory\nbatch: cudaMemcpyAsync fetches batches")
      .option("backend", "NAME", "auto",
              "cuda, cpu (host threads), or auto: cuda if there is a GPU")
      .option("workload", "NAME", "sequence",
              "sequence: numbered values with checksums\n"
              "search: the byte offset of each match of --pattern in --input")
      .option("input", "FILE", nullptr, "the file to search; - is standard input")
      .option("pattern", "TEXT", nullptr, "the bytes to search for; matches may overlap")
      .flag("relaxed", "send the search's matches with push_relaxed instead of push")
      .option("rate", "R", nullptr,
              "pace the sequence at R values a second, such as 5000 or 10M, with push and no stage")
      .flag("compare", "run both modes, one after the other, and show them side by side")
      .option("count", "N", nullptr, "end after N values")
      .option("duration", "S", nullptr,
              "end after S seconds; without this or --count, sequence ends after 2")
      .option("partitions", "N", "1", "rings, each with its own consumer thread: 1 to 64")
      .option(
          "capacity", "SIZE", nullptr,
          "the size of each ring, such as 4096 or 64KiB; by default 4MiB, or 8MiB in batch mode")
      .option("overflow", "POLICY", "block", "when a ring is full: block or drop")
      .option("wait", "POLICY", "adaptive", "when a ring is empty: adaptive or spin")
      .flag("print",
            "write the values to stdout, one a line, as they arrive; "
            "the summary then goes to stderr")
      .flag("json", "write the summary as one JSON object")
      .flag("doctor", "check this machine and its settings, and give advice");
  app::Output::add_flags(line, "store the values in NAME.npy, or at nats://host:port/subject");
  if (!line.parse(argc, argv)) return std::nullopt;

  Settings settings;
  settings.channel.overflow = line.choice<hoststream::Overflow>("overflow");
  settings.channel.wait = line.choice<hoststream::Wait>("wait");
  settings.channel.partitions = static_cast<int>(line.number("partitions", 1, 64));
  if (line.given("capacity")) {
    settings.capacity_bytes = line.bytes("capacity");
    if (settings.capacity_bytes < 16 || settings.capacity_bytes > 1 << 30) {
      line.refuse("capacity", "16 bytes to 1GiB");
    }
  }
  settings.set_mode(line.choice<hoststream::Mode>("mode"));
  if (line.given("count")) settings.count = line.number("count", 0, INT64_MAX);
  if (line.given("duration")) settings.duration = line.seconds("duration");
  if (line.given("rate")) settings.rate = line.rate("rate");
  settings.compare = line.given("compare");
  settings.json = line.given("json");
  settings.print = line.given("print");
  settings.doctor = line.given("doctor");
  settings.output = app::Output::from(line);
  if (settings.doctor && (settings.json || settings.print || settings.output.wanted())) {
    throw app::UsageError("--doctor takes none of --json, --print and --output");
  }
  if (settings.compare &&
      (line.given("mode") || settings.print || settings.doctor || settings.output.wanted())) {
    throw app::UsageError("--compare takes none of --mode, --print, --doctor and --output");
  }
  settings.live_line =
      isatty(STDERR_FILENO) != 0 && !(settings.print && isatty(STDOUT_FILENO) != 0);

  settings.workload = line.choice<Workload>("workload", "sequence", "search");
  if (settings.workload == Workload::search) {
    read_search(line, settings);
  } else if (line.given("input") || line.given("pattern")) {
    throw app::UsageError("--input and --pattern need --workload=search");
  } else if (line.given("relaxed")) {
    throw app::UsageError("--relaxed needs --workload=search");
  } else if (!settings.count && !line.given("duration")) {
    settings.duration = std::chrono::seconds(2);
    settings.finds_limits =
        !settings.rate && !line.given("partitions") && !settings.print && !settings.output.wanted();
  }

  if (settings.print || settings.output.wanted())
    settings.channel.on_stall = settings.output.on_stall();
  settings.channel.backend = line.backend();
  return settings;
}

}  // namespace demo
