// What travels to the kernel and back. A row's text stays on the host, in the Ledger.
#pragma once

#include <cstdint>

namespace anomaly {

struct alignas(16) Row {
  double value;
  std::uint32_t series : 31;
  /// The last row of its batch in its partition, which is answered whatever it scores.
  std::uint32_t closes_batch : 1;
  /// Where the Ledger keeps it.
  std::uint16_t ticket;
  /// How many rows back in this partition its series last came, up to `far_back`; 0 for never.
  std::uint16_t back;
};

inline constexpr std::uint16_t far_back = UINT16_MAX;

struct alignas(16) Score {
  double value;
  std::uint16_t ticket;
  bool wanted;  ///< It reached the threshold.
  bool closes_batch;
};

static_assert(sizeof(Row) == 16 && sizeof(Score) == 16);

}  // namespace anomaly
