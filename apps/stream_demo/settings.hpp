#pragma once

#include <cstdint>
#include <hoststream/options.hpp>
#include <optional>
#include <string>

#include "common/output.hpp"

namespace demo {

enum class Workload : std::uint8_t { sequence, search };

struct Settings {
  hoststream::Options channel{};
  Workload workload = Workload::sequence;
  std::optional<std::uint64_t> count{};
  std::optional<double> rate{};  ///< Values a second; without it, as many as there can be.
  hoststream::Seconds duration = hoststream::forever;
  std::string input{};
  std::string pattern{};
  app::Output output{};
  bool relaxed = false;
  bool compare = false;
  bool json = false;
  bool print = false;
  bool doctor = false;
  bool live_line = false;
  bool finds_limits = false;  ///< Short runs at an easy pace, and with more partitions, follow.
  std::optional<std::size_t> capacity_bytes{};  ///< Without it, the mode decides.

  void set_mode(hoststream::Mode mode) {
    channel.mode = mode;
    channel.capacity_bytes = capacity_bytes.value_or(hoststream::default_capacity_bytes(mode));
  }
};

/// Nothing if the command line asked for help or the version. Throws app::UsageError.
std::optional<Settings> read_settings(int argc, char** argv);

}  // namespace demo
