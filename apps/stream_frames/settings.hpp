#pragma once

#include <cstdint>
#include <hoststream/frames.hpp>
#include <hoststream/options.hpp>
#include <optional>

namespace motion {

struct Settings {
  hoststream::frames::Extent size;
  /// How many frames to make, instead of reading standard input.
  std::optional<std::uint64_t> generated;
  float threshold = 0;
  hoststream::Mode mode{};
  hoststream::frames::Storage storage{};
};

/// Nothing if it has answered --help or --version.
std::optional<Settings> read_settings(int argc, char** argv);

}  // namespace motion
