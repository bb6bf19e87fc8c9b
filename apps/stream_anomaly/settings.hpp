#pragma once

#include <cstdint>
#include <hoststream/options.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/output.hpp"
#include "stream_anomaly/detector.hpp"
#include "stream_anomaly/input/reading.hpp"

namespace anomaly {

struct Settings {
  std::vector<std::string> files{};
  Dialect dialect{};
  WindowShape window{};
  double threshold = 0;
  std::uint32_t max_series = 0;
  int partitions = 1;
  hoststream::Options channel{};
  app::Output output{};
};

/// Nothing if the command line asked for help or the version. Throws app::UsageError.
std::optional<Settings> read_settings(int argc, char** argv);

}  // namespace anomaly
