// The soak's kinds of round. Each draws its own settings.
#pragma once

#include <hoststream/options.hpp>
#include <random>

namespace soak {

struct Outcome {
  unsigned long long records = 0;
  unsigned long long wrong = 0;
  unsigned long long relaxed = 0;  ///< The records of rounds that mostly call `push_relaxed`.
};

/// A kernel floods a channel with records.
Outcome flood_round(hoststream::Backend backend, std::mt19937& random);
/// A flood of staged 8 B records, which are the quickest to send and check.
Outcome quick_round(hoststream::Backend backend, std::mt19937& random);
/// The host writes a feed, and a kernel answers each record with a message.
Outcome relay_round(hoststream::Backend backend, std::mt19937& random);

}  // namespace soak
