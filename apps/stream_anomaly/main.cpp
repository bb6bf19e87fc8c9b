#include <filesystem>
#include <iostream>
#include <map>
#include <set>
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
/// Returns true if the input has ended and proved readable.
bool pump(app::Input& source, Table& table, Scorer& scorer) {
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
  return false;
}

/// The series of each file's rows if no column names it: its stem, or its path if another file has
/// that stem too.
std::map<std::string, std::string> series_names(const std::vector<std::string>& files) {
  const auto normal = [](const std::string& file) {
    return std::filesystem::path(file == "-" ? "stdin" : file).lexically_normal();
  };
  std::map<std::string, std::set<std::string>> by_stem;
  for (const std::string& file : files) by_stem[normal(file).stem()].insert(normal(file));
  std::map<std::string, std::string> names;
  for (const std::string& file : files) {
    const std::filesystem::path path = normal(file);
    names[file] = by_stem[path.stem()].size() == 1 ? path.stem() : path;
  }
  return names;
}

bool score_file(const std::string& path, const std::string& series, const Dialect& dialect,
                Scorer& scorer) {
  app::Input source(path);
  const Listener listener{
      [&](const Reading& row) { scorer.add(row.series.empty() ? series : row.series, row); },
      [&](std::uint64_t line, const std::string& text) {
        std::cerr << "stream_anomaly: " + place(source, line) + "warning: " + text + '\n';
      }};
  Table table(dialect, listener);
  try {
    const bool readable = pump(source, table, scorer);
    table.report();
    return readable;
  } catch (const Malformed& error) {
    table.report();
    throw std::runtime_error(place(source, error.line) + error.what());
  }
}

void run(const Settings& settings) {
  const bool replaces =
      settings.output.npy.overwrite && std::filesystem::exists(settings.output.target);
  Scorer scorer(settings);
  try {
    const auto names = series_names(settings.files);
    bool readable = true;
    for (const std::string& path : settings.files) {
      readable = !app::interrupted() &&
                 score_file(path, names.at(path), settings.dialect, scorer) && readable;
    }
    // Input without rows gives an empty recording, but doubtful input replaces no old one.
    if (readable || (!replaces && !app::interrupted())) scorer.open_output();
  } catch (...) {
    scorer.finish();  // The rows before the trouble are still due.
    throw;
  }
  scorer.finish();
  if (replaces && !scorer.has_output()) {
    std::cerr << "stream_anomaly: warning: no row was read, so '" + settings.output.target +
                     "' is left as it was\n";
  }
}

}  // namespace
}  // namespace anomaly

int main(int argc, char** argv) {
  return app::run_main("stream_anomaly", [&] {
    if (const auto settings = anomaly::read_settings(argc, argv)) anomaly::run(*settings);
    return true;
  });
}
