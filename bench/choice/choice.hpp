// Which way to use for given records at a given rate: the question, its trials and the advice.
#pragma once

#include <array>
#include <cstdint>
#include <hoststream/options.hpp>
#include <optional>
#include <string>
#include <vector>

namespace bench::choice {

/// A kernel's record has a size that is known when it is compiled, so a question is answered with
/// the next of these. The smallest has room for the time that gives its latency.
inline constexpr std::array<unsigned, 20> record_sizes{
    4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096};

inline constexpr double trial_seconds = 0.25;

/// What a kernel produces.
struct Load {
  unsigned record_bytes;
  double rate;     ///< Records a second.
  unsigned lanes;  ///< This many of a warp's 32 push together, which is called a turn.

  bool operator==(const Load&) const = default;
};

struct Question {
  hoststream::Backend backend;
  Load load;
  std::optional<double> budget_us;  ///< For the 99th percentile of the latency.
};

enum class Way : std::uint8_t { push, relaxed, buffered, batch, batch_buffered, relaunch };

/// One way with its settings.
struct Variant {
  Way way;
  bool tuned = false;
  int consumers = 1;  ///< A channel's partitions, or the threads that relaunch.
  bool spins = false;
  bool lingers = true;     ///< False for batch mode with a `linger` of 0.
  double slice_us = 1000;  ///< How long each launch runs, when relaunching.

  [[nodiscard]] bool stages() const { return way == Way::buffered || way == Way::batch_buffered; }
  [[nodiscard]] bool copies() const { return way == Way::batch || way == Way::batch_buffered; }
};

struct Result {
  Variant variant;
  double rate = 0;  ///< The records that were read, over the time until the last one was.
  bool held = false;
  double p50_us = 0;
  double p99_us = 0;
  /// The stages took too long to fill for so short a trial, so the true latency is higher.
  bool latency_is_floor = false;
  double slowdown = 1;
  double host_cores = 0;
};

struct Answer {
  Question question;
  Load measured;
  std::vector<Result> results;  ///< Each way with default settings, and then each at its best.
};

/// The nearest load that can be measured and is no lighter.
Load measurable(Load asked);

/// Runs the trials. After a signal, it gives those that it has.
Answer measure(const Question& question);

/// The best of `results`, which must not be empty. Of equals, it takes the first.
const Result& best_of(const std::vector<Result>& results, std::optional<double> budget_us);

/// Such as "batch BufferedWriter".
std::string name_of(Way way);
/// What to pass to a Channel, or nothing if the variant has none.
std::optional<std::string> options_line(const Variant& variant);
/// Whole sentences that say what to use, and why.
std::vector<std::string> recommendation(const Answer& answer);

std::string as_text(const Answer& answer);
std::string as_json(const Answer& answer);

}  // namespace bench::choice
