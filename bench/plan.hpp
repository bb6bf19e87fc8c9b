// Which cases a run measures.
#pragma once

#include <string>
#include <vector>

#include "case.hpp"

namespace bench {

/// Such as "batch buffered".
std::string contender_name(const Setup& setup);
/// Such as "256 KiB".
std::string size_name(std::size_t bytes);
/// `base` in both modes, each with `push` and with BufferedWriter.
std::vector<Setup> contenders(Setup base);

/// The throughput sweeps of the four contenders, which run on either backend.
std::vector<Case> plan_channel_sweeps(const Setup& base);
/// Baselines, ceilings, latencies and costs.
std::vector<Case> plan_gpu_cases(const Setup& base);

/// The cost of a push to eight ordinary kernels.
std::vector<Case> plan_hit_costs();

}  // namespace bench
