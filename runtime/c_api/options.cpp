#include "c_api/options.hpp"

#include <algorithm>

#include "c_api/boundary.hpp"
#include "c_api/callbacks.hpp"
#include "system/arguments.hpp"

namespace hoststream::c_api {
namespace {

using detail::message;

constexpr int unset = -1;

/// A struct's name, and its defaults.
template <class Struct>
struct Described {
  const char* name;
  Struct defaults;

  void check(std::size_t size) const {
    if (size == sizeof defaults) return;
    throw std::invalid_argument(message(
        "the struct_size of a ", name, " is ", size, ", and not ", sizeof defaults, ". Call ", name,
        "_init with its sizeof, and compile again with the hoststream.h of version ",
        hoststream_version(), "."));
  }

  void initialize(Struct* given, std::size_t size) const {
    required(given, name);
    check(size);
    *given = defaults;
    given->struct_size = size;
  }

  Struct read(const Struct* given) const {
    check(required(given, name).struct_size);
    return *given;
  }
};

Described<hoststream_options> channel_options() {
  const Options from;
  hoststream_options defaults{};
  defaults.mode = static_cast<int>(from.mode);
  defaults.backend = static_cast<int>(from.backend);
  defaults.device = HOSTSTREAM_CURRENT_DEVICE;
  defaults.partitions = from.partitions;
  defaults.overflow = static_cast<int>(from.overflow);
  defaults.wait = static_cast<int>(from.wait);
  defaults.capacity_bytes = from.capacity_bytes;
  defaults.batch_bytes = from.batch_bytes;
  defaults.linger = from.linger.count();
  defaults.stall_timeout = from.stall_timeout.count();
  return {"hoststream_options", defaults};
}

Described<hoststream_feed_options> feed_options() {
  const FeedOptions from;
  hoststream_feed_options defaults{};
  defaults.capacity_bytes = from.capacity_bytes;
  defaults.partitions = from.partitions;
  defaults.backend = defaults.device = unset;
  defaults.stall_timeout = unset;
  return {"hoststream_feed_options", defaults};
}

constexpr Described<hoststream_listen_options> listen_options{
    "hoststream_listen_options",
    {0, ListenOptions{}.capacity_bytes, ListenOptions{}.min_records, HOSTSTREAM_FOREVER,
     HOSTSTREAM_OVERFLOW_BLOCK}};

Described<hoststream_nats_options> nats_options() {
  const NatsOptions from;
  return {"hoststream_nats_options", {0, nullptr, from.window_bytes, from.timeout.count()}};
}

Described<hoststream_tap_options> tap_options() {
  const TapOptions from;
  hoststream_tap_options defaults{};
  defaults.capacity_bytes = from.capacity_bytes;
  defaults.device = HOSTSTREAM_CURRENT_DEVICE;
  defaults.stall_timeout = from.stall_timeout.count();
  return {"hoststream_tap_options", defaults};
}

Described<hoststream_log_options> log_options() {
  const LogOptions from;
  hoststream_log_options defaults{};
  defaults.capacity_bytes = from.capacity_bytes;
  defaults.device = HOSTSTREAM_CURRENT_DEVICE;
  defaults.stall_timeout = from.stall_timeout.count();
  return {"hoststream_log_options", defaults};
}

constexpr Described<hoststream_slice_options> slice_options{"hoststream_slice_options",
                                                            {0, SliceOptions{}.slice.count()}};
constexpr Described<hoststream_subscriber> subscribers{"hoststream_subscriber", {}};

template <class Enum>
Enum to_enum(const char* option, std::int64_t value) {
  const auto narrow = static_cast<int>(std::clamp<std::int64_t>(value, INT32_MIN, INT32_MAX));
  return detail::checked_enum<Enum>(option, narrow, /*for_c=*/true);
}

Seconds to_time(double seconds) {
  return seconds >= HOSTSTREAM_FOREVER ? forever : Seconds(seconds);
}

}  // namespace

Options to_options(const hoststream_options* options) {
  const hoststream_options given = channel_options().read(options);
  require_array(given.consumer_cpus, given.consumer_cpu_count, "consumer_cpus");
  Options result;
  result.mode = to_enum<Mode>("mode", given.mode);
  result.backend = to_enum<Backend>("backend", given.backend);
  if (given.device != HOSTSTREAM_CURRENT_DEVICE) result.device = given.device;
  result.capacity_bytes = given.capacity_bytes;
  result.partitions = given.partitions;
  result.overflow = to_enum<Overflow>("overflow", given.overflow);
  result.wait = to_enum<Wait>("wait", given.wait);
  result.batch_bytes = given.batch_bytes;
  result.linger = to_time(given.linger);
  result.consumer_cpus.assign(given.consumer_cpus, given.consumer_cpus + given.consumer_cpu_count);
  result.stall_timeout = to_time(given.stall_timeout);
  result.on_stall = adapted(given.on_stall, given.on_stall_context);
  return result;
}

FeedOptions to_options(const hoststream_feed_options* options) {
  const hoststream_feed_options given = feed_options().read(options);
  if (given.reserved != 0) {
    throw std::invalid_argument(message("reserved is ", given.reserved, "; allowed: 0"));
  }
  FeedOptions result;
  result.capacity_bytes = given.capacity_bytes;
  result.partitions = given.partitions;
  if (given.backend != unset) result.backend = to_enum<Backend>("backend", given.backend);
  if (given.device != unset) result.device = given.device;
  if (given.stall_timeout != unset) result.stall_timeout = to_time(given.stall_timeout);
  result.on_stall = adapted(given.on_stall, given.on_stall_context);
  return result;
}

ListenOptions to_options(const hoststream_listen_options* options) {
  const hoststream_listen_options given = listen_options.read(options);
  return {to_enum<Overflow>("overflow", given.overflow), given.capacity_bytes, given.min_records,
          to_time(given.max_delay)};
}

NatsOptions to_options(const hoststream_nats_options* options) {
  const hoststream_nats_options given = nats_options().read(options);
  return {.producer = given.producer != nullptr ? given.producer : "",
          .window_bytes = given.window_bytes,
          .timeout = to_time(given.timeout)};
}

SliceOptions to_options(const hoststream_slice_options* options) {
  return {.slice = to_time(slice_options.read(options).slice)};
}

TapOptions to_options(const hoststream_tap_options* options) {
  const hoststream_tap_options given = tap_options().read(options);
  TapOptions result;
  result.backend = to_enum<Backend>("backend", given.backend);
  if (given.device != HOSTSTREAM_CURRENT_DEVICE) result.device = given.device;
  result.capacity_bytes = given.capacity_bytes;
  result.overflow = to_enum<Overflow>("overflow", given.overflow);
  result.stall_timeout = to_time(given.stall_timeout);
  result.on_stall = adapted(given.on_stall, given.on_stall_context);
  return result;
}

LogOptions to_options(const hoststream_log_options* options) {
  const hoststream_log_options given = log_options().read(options);
  LogOptions result;
  result.backend = to_enum<Backend>("backend", given.backend);
  if (given.device != HOSTSTREAM_CURRENT_DEVICE) result.device = given.device;
  result.capacity_bytes = given.capacity_bytes;
  result.stop_at_failed_check = given.stop_at_failed_check != 0;
  result.stall_timeout = to_time(given.stall_timeout);
  result.on_stall = adapted(given.on_stall, given.on_stall_context);
  return result;
}

hoststream_subscriber to_subscriber(const hoststream_subscriber* subscriber) {
  const hoststream_subscriber given = subscribers.read(subscriber);
  if (given.on_records == nullptr) refuse_null("on_records");
  return given;
}

}  // namespace hoststream::c_api

using namespace hoststream::c_api;

hoststream_status hoststream_options_init(hoststream_options* options, size_t struct_size) {
  return guarded([&] { channel_options().initialize(options, struct_size); });
}

hoststream_status hoststream_subscriber_init(hoststream_subscriber* subscriber,
                                             size_t struct_size) {
  return guarded([&] { subscribers.initialize(subscriber, struct_size); });
}

hoststream_status hoststream_feed_options_init(hoststream_feed_options* options,
                                               size_t struct_size) {
  return guarded([&] { feed_options().initialize(options, struct_size); });
}

hoststream_status hoststream_slice_options_init(hoststream_slice_options* options,
                                                size_t struct_size) {
  return guarded([&] { slice_options.initialize(options, struct_size); });
}

hoststream_status hoststream_listen_options_init(hoststream_listen_options* options,
                                                 size_t struct_size) {
  return guarded([&] { listen_options.initialize(options, struct_size); });
}

hoststream_status hoststream_nats_options_init(hoststream_nats_options* options,
                                               size_t struct_size) {
  return guarded([&] { nats_options().initialize(options, struct_size); });
}

hoststream_status hoststream_tap_options_init(hoststream_tap_options* options, size_t struct_size) {
  return guarded([&] { tap_options().initialize(options, struct_size); });
}

hoststream_status hoststream_log_options_init(hoststream_log_options* options, size_t struct_size) {
  return guarded([&] { log_options().initialize(options, struct_size); });
}
