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
  std::string meaning;  ///< What the key leaves unsaid.
  double value;
  Bound bound;
  double target;

  [[nodiscard]] bool met() const { return bound == at_most ? value <= target : value >= target; }
};

/// Leaves out those whose cases were not run.
std::vector<Headline> headlines(const std::vector<Case>& cases);
/// Throws if a headline names a case that the GPU's whole plan lacks. It measures nothing.
void check_headlines(const std::vector<Case>& plan);
std::vector<std::string> recommendation(const std::vector<Case>& cases);

}  // namespace bench
