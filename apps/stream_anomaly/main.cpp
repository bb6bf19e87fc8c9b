#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <vector>

#include "common/input.hpp"
#include "common/process.hpp"
#include "stream_anomaly/input/table.hpp"
#include "stream_anomaly/scorer.hpp"
#include "stream_anomaly/settings.hpp"

namespace anomaly {
namespace {

std::string place(const app::Input& source, std::uint64_t line) {
  return source.name() + ':' + std::to_string(line) + ": ";
}

/// Moves input to the kernel until its end or a signal, after which half a line is left unread.
void pump(app::Input& source, Table& table, Scorer& scorer) {
  std::vector<char> buffer(std::size_t{128} << 10);
  while (!app::interrupted()) {
    if (const std::size_t got = source.read(buffer); got != 0) {
      table.feed({buffer.data(), got});
    } else if (!source.ended()) {
      table.pause();
    } else if (!app::interrupted()) {  // Ctrl-C also ends a pipe's writer, perhaps within a line.
      return table.finish();
    }
    scorer.flush();
  }
  table.pause();
}

void score_file(const std::string& path, const Dialect& dialect, Scorer& scorer) {
  app::Input source(path);
  const std::string stem = std::filesystem::path(source.name()).stem();
  const Listener listener{
      [&](const Reading& row) { scorer.add(row.series.empty() ? stem : row.series, row); },
      [&](std::uint64_t line, const std::string& text) {
        std::cerr << "stream_anomaly: " + place(source, line) + "warning: " + text + '\n';
      }};
  Table table(dialect, listener);
  try {
    pump(source, table, scorer);
  } catch (const Malformed& error) {
    table.report_skipped();
    throw std::runtime_error(place(source, error.line) + error.what());
  }
  table.report_skipped();
}

void run(const Settings& settings) {
  Scorer scorer(settings);
  try {
    for (const std::string& path : settings.files) {
      if (!app::interrupted()) score_file(path, settings.dialect, scorer);
    }
  } catch (...) {
    scorer.finish();  // The rows before the trouble are still due.
    throw;
  }
  scorer.finish();
}

}  // namespace
}  // namespace anomaly

int main(int argc, char** argv) {
  return app::run_main("stream_anomaly", [&] {
    if (const auto settings = anomaly::read_settings(argc, argv)) anomaly::run(*settings);
    return true;
  });
}
