#pragma once

#include <string>
#include <vector>

#include "case.hpp"

namespace bench {

struct Run {
  hoststream::Backend backend;
  int rounds;
  std::vector<Case> cases;
};

/// A table for each sweep, then the headline figures and the recommendation.
std::string as_text(const Run& run);
std::string as_json(const Run& run);

}  // namespace bench
