#include "stream_anomaly/settings.hpp"

#include <algorithm>
#include <iostream>

#include "common/command_line.hpp"
#include "common/input.hpp"
#include "stream_anomaly/input/table.hpp"
#include "stream_anomaly/input/text.hpp"

namespace anomaly {
namespace {

constexpr const char* usage = R"(Usage: stream_anomaly [options] [FILE...]

Scores each row of CSV against the recent values of its series, in a running kernel, and prints
series,timestamp,value,score as the scores arrive. With no FILE, or for -, it reads standard input.)";

constexpr const char* epilogue = R"(Examples:
  stream_anomaly --threshold 0.9999 apps/stream_anomaly/sample.csv
  tail -n +1 -f metrics.csv | stream_anomaly --series-column host --value-column latency

Limits: 65536 bytes a row; 1024 bytes a series name, timestamp or value; 64 title lines.
Exit status: 0 success, 1 malformed input or a failed run, 2 bad usage, 128 + N after signal N.)";

constexpr std::uint64_t default_series = 100000;
constexpr std::uint64_t default_state_bytes = std::uint64_t{1} << 30;
constexpr std::uint64_t max_state_bytes = std::uint64_t{16} << 30;

void read_columns(const app::CommandLine& line, Dialect& dialect) {
  std::vector<std::string> taken;
  const auto column = [&](const char* flag) {
    const std::string name = line.text(flag);
    const auto same = [&](const std::string& other) { return same_name(name, other); };
    if ((unpadded(name).empty() && !taken.empty()) ||
        std::any_of(taken.begin(), taken.end(), same)) {
      line.refuse(flag, "the name of a column that has no other use");
    }
    return taken.emplace_back(unpadded(name));
  };
  dialect.timestamp_column = column("timestamp-column");
  dialect.value_column = column("value-column");
  if (line.given("series-column")) dialect.series_column = column("series-column");
}

Dialect read_dialect(const app::CommandLine& line) {
  Dialect dialect;
  read_columns(line, dialect);
  for (const std::string& text : line.texts("missing"))
    dialect.missing.emplace_back(unpadded(text));
  dialect.skip_bad_rows = line.given("skip-bad-rows");
  dialect.keep_unlike_rows = line.given("keep-unlike-rows");
  if (line.given("hash-lines")) {
    const std::string kind = line.text("hash-lines");
    if (kind != "comment" && kind != "data") line.refuse("hash-lines", "comment or data");
    dialect.hash_lines = kind == "data" ? Dialect::Hash::data : Dialect::Hash::comment;
  }
  const std::string decimal = line.text("decimal");
  if (decimal == "point" || decimal == "comma") {
    dialect.decimal_mark = decimal == "point" ? '.' : ',';
  } else if (decimal != "auto") {
    line.refuse("decimal", "auto, point or comma");
  }
  if (!line.given("header")) return dialect;
  dialect.header = line.text("header");
  try {
    const Listener nobody;
    const Table trial(dialect, nobody);
  } catch (const Malformed&) {
    line.refuse("header", "a line that names each column to read once, such as timestamp,value");
  }
  return dialect;
}

void read_sizes(const app::CommandLine& line, Settings& settings) {
  WindowShape& window = settings.window;
  window.size = line.number("window", 1, 10000000);
  window.step = std::min<std::uint32_t>(window.size, 100);
  if (line.given("step")) window.step = line.number("step", 1, window.size);

  const std::uint64_t each = bytes_per_series(window);
  settings.max_series = line.given("max-series")
                            ? line.number("max-series", 1, max_state_bytes / each)
                            : std::min(default_series, default_state_bytes / each);
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  app::CommandLine line("stream_anomaly", usage, epilogue);
  line.accept_arguments()
      .option("threshold", "X", nullptr, "print only scores of X or more; scores lie in 0 to 1")
      .option("window", "N", "6400", "the values that a row is compared with")
      .option("step", "N", nullptr,
              "the values that enter a full window together: 100, or --window if that is less")
      .option("timestamp-column", "NAME", "timestamp", "the column that is passed through")
      .option("value-column", "NAME", "value", "the column that is scored")
      .option("series-column", "NAME", nullptr,
              "the column that names a row's series: series if there is one, else the file's stem")
      .option("header", "LINE", nullptr, "the header of input that has none, as from tail -f")
      .option("decimal", "MARK", "auto", "point, comma, or auto: as a file's earlier values show")
      .list("missing", "TEXT", "a value to skip like an empty one, such as NA or -999; repeatable")
      .option("hash-lines", "KIND", nullptr,
              "what a line is that starts with # and could be a row: comment or data")
      .flag("keep-unlike-rows", "score rows whose width or timestamp is unlike the first row's")
      .flag("skip-bad-rows", "skip and count the rows that cannot be read, instead of stopping")
      .option("max-series", "N", nullptr,
              "the series to reserve memory for: 100000, or as many as fit in 1 GiB")
      .option("mode", "MODE", "zerocopy", "how scores come back: zerocopy or batch")
      .option("backend", "NAME", "auto",
              "cuda, cpu (host threads), or auto: cuda if there is a GPU")
      .option("partitions", "N", nullptr,
              "the blocks (8) or host threads (1) that share the series: 1 to 64");
  app::Output::add_flags(
      line, "store the rows in NAME.npy, or at nats://host:port/subject, instead of printing them");
  if (!line.parse(argc, argv)) return std::nullopt;

  Settings settings;
  settings.dialect = read_dialect(line);
  read_sizes(line, settings);
  if (line.given("threshold")) settings.threshold = line.real("threshold");
  if (line.given("partitions")) settings.partitions = line.number("partitions", 1, 64);
  settings.output = app::Output::from(line);
  settings.files = line.arguments();
  if (settings.files.empty()) settings.files.emplace_back("-");
  for (const std::string& path : settings.files) {
    app::Input::check(path);
    settings.output.spare(path);
  }

  settings.channel.mode = line.choice<hoststream::Mode>("mode");
  settings.channel.on_stall = settings.output.on_stall();
  settings.channel.backend = line.backend();
  if (!line.given("partitions") && settings.channel.backend == hoststream::Backend::cuda) {
    settings.partitions = 8;
  }
  if (settings.threshold > 1) {
    std::cerr << "stream_anomaly: warning: no score is above 1, so none reaches --threshold\n";
  }
  return settings;
}

}  // namespace anomaly
