#include "channel/options.hpp"

#include <sys/sysinfo.h>

#include <hoststream/detail/wire/feed_layout.hpp>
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

void require_sizes(std::size_t record_bytes, std::size_t capacity_bytes, int partitions,
                   int most_partitions) {
  constexpr std::size_t max_capacity = std::size_t{1} << 30;
  require(record_bytes >= 1 && record_bytes <= detail::max_record_bytes, "the record size",
          record_bytes, "1 to ", detail::max_record_bytes, " bytes");
  require(capacity_bytes >= record_bytes && capacity_bytes <= max_capacity, "capacity_bytes",
          capacity_bytes, record_bytes, " (one record) to ", max_capacity, " (1 GiB)");
  require(partitions >= 1 && partitions <= most_partitions, "partitions", partitions, "1 to ",
          most_partitions);
}

}  // namespace

std::string_view to_string(Mode mode) noexcept { return name_of(mode, "zerocopy", "batch"); }
std::string_view to_string(Backend backend) noexcept { return name_of(backend, "cuda", "cpu"); }
std::string_view to_string(Overflow overflow) noexcept {
  return name_of(overflow, "block", "drop");
}
std::string_view to_string(Wait wait) noexcept { return name_of(wait, "adaptive", "spin"); }

void detail::validate(std::size_t record_bytes, const Options& options) {
  require_sizes(record_bytes, options.capacity_bytes, options.partitions, max_partitions);
  require_named("mode", options.mode);
  require_named("backend", options.backend);
  require_named("overflow", options.overflow);
  require_named("wait", options.wait);
  require(options.device.value_or(0) >= 0, "device", options.device.value_or(0), "0 or more");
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
}

void detail::validate(std::size_t record_bytes, const FeedOptions& options,
                      const Options* channel) {
  require_sizes(record_bytes, options.capacity_bytes, options.partitions, max_feed_partitions);
  if (channel == nullptr) return;
  const auto leave_unset = [](bool differs, const char* option) {
    require(!differs, option, "set", "none, since a feed made from a channel takes the channel's");
  };
  leave_unset(options.backend && options.backend != channel->backend, "backend");
  leave_unset(options.device && options.device != channel->device, "device");
  leave_unset(options.stall_timeout && options.stall_timeout != channel->stall_timeout,
              "stall_timeout");
  leave_unset(options.on_stall != nullptr, "on_stall");
}

detail::u32 detail::validated_partition(int partition, u32 partitions) {
  require(partition >= 0 && static_cast<u32>(partition) < partitions, "partition", partition,
          "0 to ", partitions - 1);
  return partition;
}

}  // namespace hoststream
