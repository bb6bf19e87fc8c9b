// Checks of arguments. Each throws std::invalid_argument, naming the value and what is allowed.
#pragma once

#include <cstddef>
#include <hoststream/detail/wire/basics.hpp>
#include <hoststream/options.hpp>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail {

/// What `to_string` gives for a value that its enum does not have.
inline constexpr std::string_view unknown_name = "unknown";

template <class Value, class... Range>
void require(bool valid, const char* option, const Value& value, const Range&... range) {
  if (!valid) throw std::invalid_argument(message(option, " is ", value, "; allowed: ", range...));
}

/// Turns a number into one of the options' enums, whose values count up from 0. The message has
/// their numbers too if it is `for_c`.
template <class Enum>
Enum checked_enum(const char* option, int value, bool for_c = false) {
  std::string allowed;
  for (int known = 0; to_string(static_cast<Enum>(known)) != unknown_name; ++known) {
    if (known == value) return static_cast<Enum>(value);
    const std::string name(to_string(static_cast<Enum>(known)));
    allowed += known == 0 ? "" : " or ";
    allowed += for_c ? std::to_string(known) + " (" + name + ")" : name;
  }
  throw std::invalid_argument(message(option, " is ", value, "; allowed: ", allowed));
}

void require_sizes(std::size_t record_bytes, std::size_t capacity_bytes, int partitions,
                   int most_partitions);

inline u32 validated_partition(int partition, u32 partitions) {
  require(partition >= 0 && static_cast<u32>(partition) < partitions, "partition", partition,
          "0 to ", partitions - 1);
  return partition;
}

}  // namespace hoststream::detail
