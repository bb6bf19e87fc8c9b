#pragma once

#include <cstddef>
#include <exception>
#include <hoststream/stats.hpp>
#include <optional>
#include <string>
#include <vector>

#include "stream_demo/settings.hpp"

namespace demo {

struct Stored {
  std::string where;
  std::uint64_t records;
};

/// In seconds, from a value's push, or from when it was due, until the callback has read it.
struct Latency {
  double p50;
  double p99;
};

/// The latency of a short run at `rate` values a second.
struct Paced {
  double rate;
  Latency latency;
};

/// The values a second of a short flood through several partitions.
struct Spread {
  int partitions;
  double rate;
};

/// What a run came to. Times are in seconds from just before the first launch.
struct Summary {
  hoststream::Stats stats;
  std::size_t record_bytes = 0;
  double seconds = 0;
  std::optional<double> first_value;
  double kernel_end = 0;
  std::optional<Latency> latency;
  std::optional<Paced> paced;
  std::optional<Spread> spread;
  std::optional<Stored> output;
  bool stopped = false;        ///< Asked to stop, so it may have produced less than all.
  std::string problem;         ///< What the verification found; empty if all was right.
  std::exception_ptr failure;  ///< What ended the run, if it did not end by itself.

  [[nodiscard]] double rate() const { return static_cast<double>(stats.delivered) / seconds; }
  [[nodiscard]] bool verified() const { return problem.empty() && !failure; }
};

/// The summary as text or JSON, as the settings ask.
std::string format(const Settings& settings, const Summary& summary);

/// The summaries of zero-copy mode and, unless the run was interrupted before, of batch mode.
std::string format_comparison(Settings settings, const std::vector<Summary>& summaries);

Summary run_sequence(const Settings& settings);
Summary run_search(const Settings& settings);

}  // namespace demo
