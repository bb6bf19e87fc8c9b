#include "system/arguments.hpp"

#include <hoststream/detail/wire/layout.hpp>

namespace hoststream {
namespace {

template <class Enum>
std::string_view name_of(Enum value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.begin()[index] : detail::unknown_name;
}

}  // namespace

std::string_view to_string(Mode mode) noexcept { return name_of(mode, {"zerocopy", "batch"}); }
std::string_view to_string(Backend backend) noexcept { return name_of(backend, {"cuda", "cpu"}); }
std::string_view to_string(Wait wait) noexcept { return name_of(wait, {"adaptive", "spin"}); }
std::string_view to_string(Overflow overflow) noexcept {
  return name_of(overflow, {"block", "drop"});
}

void detail::require_sizes(std::size_t record_bytes, std::size_t capacity_bytes, int partitions,
                           int most_partitions) {
  constexpr std::size_t max_capacity = std::size_t{1} << 30;
  require(record_bytes >= 1 && record_bytes <= max_record_bytes, "the record size", record_bytes,
          "1 to ", max_record_bytes, " bytes");
  require(capacity_bytes >= record_bytes && capacity_bytes <= max_capacity, "capacity_bytes",
          capacity_bytes, record_bytes, " (one record) to ", max_capacity, " (1 GiB)");
  require(partitions >= 1 && partitions <= most_partitions, "partitions", partitions, "1 to ",
          most_partitions);
}

}  // namespace hoststream
