// One thing to measure, and what came of measuring it.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstddef>
#include <ctime>
#include <functional>
#include <hoststream/options.hpp>
#include <map>
#include <string>
#include <vector>

namespace bench {

inline constexpr std::size_t KiB = 1024;
inline constexpr std::size_t MiB = 1024 * KiB;

/// What a measurement varies. Each reads the fields that apply to it.
struct Setup {
  hoststream::Backend backend = hoststream::Backend::cuda;
  hoststream::Mode mode = hoststream::Mode::zerocopy;
  bool buffered = false;
  bool relaxed = false;      ///< `push_relaxed` instead of `push`.
  bool large_stage = false;  ///< 32 KiB instead of 4, with 16 B records.
  unsigned record_bytes = 16;
  unsigned lanes = 32;  ///< Of every 32 lanes, this many push, on average.
  int blocks_each = 8;  ///< Blocks of 256 threads on each multiprocessor; 0 is one lone thread.
  int partitions = 8;   ///< Also the consumer threads of a baseline.
  std::size_t capacity = 0;  ///< 0 is the mode's default.
  std::size_t batch_bytes = 0;
  bool per_record = false;  ///< `subscribe` instead of `subscribe_batches`.
  std::size_t bytes = 0;    ///< How much a throughput run carries.
  double offered = 0;       ///< Records a second, for a latency run or an ordinary kernel.
  int listeners = 0;    ///< 1 for a lossless listener instead of a subscriber; 2 adds a slow one.
  bool sliced = false;  ///< The kernel runs under a Resident.
  int channels = 1;     ///< For a run in which they idle.
  int streams = 1;      ///< That send to a tap in turns.

  [[nodiscard]] std::size_t ring_bytes() const {
    return capacity != 0 ? capacity : hoststream::default_capacity_bytes(mode);
  }
  [[nodiscard]] hoststream::Options options() const {
    return {.mode = mode,
            .backend = backend,
            .capacity_bytes = ring_bytes(),
            .partitions = partitions,
            .batch_bytes = batch_bytes};
  }
};

/// One run's figures by name. A run whose records were wrong throws instead.
using Figures = std::map<std::string, double>;

inline double quantile(std::vector<double> values, double share) {
  const auto place = std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, values.begin() + place);
  return values[place];
}

struct Case {
  std::string sweep;      ///< What is varied, such as "size".
  std::string contender;  ///< Such as "zerocopy push".
  std::string point;      ///< The varied value, such as "16 B".
  Setup setup;
  Figures (*run)(const Setup&);
  bool once = false;  ///< A long run that gives a distribution by itself.
  std::map<std::string, std::vector<double>> samples{};

  [[nodiscard]] std::string name() const { return sweep + "/" + contender + "/" + point; }
  [[nodiscard]] double median(const std::string& figure) const {
    return quantile(samples.at(figure), 0.5);
  }
};

inline double now() {
  return hoststream::Seconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// CPU time of all threads together.
inline double cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

// The measurements. All but the first need a GPU.
Figures channel_rate(const Setup& setup);
Figures memcpy_rate(const Setup& setup);
Figures one_core_rate(const Setup& setup);
Figures upload_rate(const Setup& setup);
Figures feed_write_rate(const Setup& setup);
Figures feed_reserve_rate(const Setup& setup);
Figures fed_work_rate(const Setup& setup);
Figures message_rate(const Setup& setup);
Figures copy_node_cost(const Setup& setup);
Figures tap_cost(const Setup& setup);
Figures tap_rate(const Setup& setup);
Figures summary_rate(const Setup& setup);
Figures device_copy_rate(const Setup& setup);
Figures log_rate(const Setup& setup);
Figures printf_rate(const Setup& setup);
Figures log_time_error(const Setup& setup);
Figures textbook_rate(const Setup& setup);
Figures relaunch_rate(const Setup& setup);
Figures at_end_rate(const Setup& setup);
Figures flag_round_trip(const Setup& setup);
Figures channel_round_trip(const Setup& setup);
Figures pull_round_trip(const Setup& setup);
Figures duplex_round_trip(const Setup& setup);
Figures launch_round_trip(const Setup& setup);
Figures stop_delay(const Setup& setup);
Figures one_way_latency(const Setup& setup);
Figures host_jitter(const Setup& setup);
Figures wake_latency(const Setup& setup);
Figures idle_cost(const Setup& setup);
Figures drain_cost(const Setup& setup);
Figures array_frames(const Setup& setup);
Figures pitched_frames(const Setup& setup);
Figures compute_cost(const Setup& setup);

}  // namespace bench
