#include "channel/options.hpp"

#include <sys/sysinfo.h>

#include <hoststream/detail/layout.hpp>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream {
namespace {

constexpr std::string_view unknown = "unknown";

template <class Enum>
std::string_view name_of(Enum value, std::string_view first, std::string_view second) {
  if (value == Enum{0}) return first;
  return value == Enum{1} ? second : unknown;
}

template <class Value, class... Range>
void require(bool valid, const char* option, const Value& value, const Range&... range) {
  if (valid) return;
  throw std::invalid_argument(detail::message(option, " is ", value, "; allowed: ", range...));
}

template <class Enum>
void require_named(const char* option, Enum value) {
  require(to_string(value) != unknown, option, static_cast<int>(value), to_string(Enum{0}), " or ",
          to_string(Enum{1}));
}

}  // namespace

std::string_view to_string(Mode mode) noexcept { return name_of(mode, "zerocopy", "batch"); }
std::string_view to_string(Backend backend) noexcept { return name_of(backend, "cuda", "cpu"); }
std::string_view to_string(Overflow overflow) noexcept {
  return name_of(overflow, "block", "drop");
}
std::string_view to_string(Wait wait) noexcept { return name_of(wait, "adaptive", "spin"); }

Options detail::validated(std::size_t record_bytes, const Options& options) {
  constexpr std::size_t max_capacity = std::size_t{1} << 30;
  require(record_bytes >= 1 && record_bytes <= max_record_bytes, "the record size", record_bytes,
          "1 to ", max_record_bytes, " bytes");
  require_named("mode", options.mode);
  require_named("backend", options.backend);
  require_named("overflow", options.overflow);
  require_named("wait", options.wait);
  require(options.device.value_or(0) >= 0, "device", options.device.value_or(0), "0 or more");
  require(options.capacity_bytes >= record_bytes && options.capacity_bytes <= max_capacity,
          "capacity_bytes", options.capacity_bytes, record_bytes, " (one record) to ", max_capacity,
          " (1 GiB)");
  require(options.partitions >= 1 && options.partitions <= int{max_partitions}, "partitions",
          options.partitions, "1 to ", max_partitions);
  require(options.batch_bytes <= options.capacity_bytes, "batch_bytes", options.batch_bytes,
          "0 (a quarter of the ring) to ", options.capacity_bytes, " (capacity_bytes)");
  require(options.linger.count() >= 0 && options.linger.count() <= 3600, "linger",
          time_text(options.linger), "0 to 3600 s");
  require(options.stall_timeout.count() >= 0.001, "stall_timeout", time_text(options.stall_timeout),
          "0.001 s or more");
  const int cpus = get_nprocs_conf();
  for (const int cpu : options.consumer_cpus) {
    require(cpu >= 0 && cpu < cpus, "an entry of consumer_cpus", cpu, "0 to ", cpus - 1);
  }
  return options;
}

}  // namespace hoststream
