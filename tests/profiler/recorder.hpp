// An NVTX tool that adds up the ranges it is given. NVTX_INJECTION64_PATH attaches it, as it does
// a profiler.
#pragma once

#include <cstdint>
#include <string>

struct RangeTotals {
  std::uint64_t ended = 0;
  std::uint64_t payload = 0;
};

/// Of the ranges called "domain/name" that have ended.
RangeTotals totals_of(const std::string& range);
/// The calling thread's innermost range, or "".
std::string current_range();
