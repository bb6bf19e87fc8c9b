// The few figures that sum up a GPU run, and the advice that follows from it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "case.hpp"

namespace bench {

struct Headline {
  enum Bound : std::uint8_t { at_least, at_most, none };
  std::string key;
  double value;
  Bound bound;
  double target;

  [[nodiscard]] bool met() const { return bound == at_most ? value <= target : value >= target; }
};

/// Leaves out those whose cases were not run.
std::vector<Headline> headlines(const std::vector<Case>& cases);
/// Throws if a headline has lost its case, which a whole run must not pass over.
void require_headlines(const std::vector<Case>& cases);
std::vector<std::string> recommendation(const std::vector<Case>& cases);

}  // namespace bench
