#include "channel/config.hpp"

#include <sys/sysinfo.h>

#include <algorithm>
#include <bit>
#include <hoststream/detail/wire/packet.hpp>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

std::vector<Placement> place_pollers(const Options& options, const Device& device) {
  Placement usual = Placement::of_this_thread();
  if (const auto node = device.numa_node()) {
    std::vector<int> near = cpus_of_node(*node);
    std::erase_if(near, [&](int cpu) { return !std::ranges::binary_search(usual.cpus, cpu); });
    if (!near.empty()) usual.cpus = near;
  }
  std::vector<Placement> placements(options.partitions, usual);
  const std::vector<int>& chosen = options.consumer_cpus;
  for (std::size_t p = 0; p < placements.size() && !chosen.empty(); ++p) {
    placements[p].cpus = {chosen[p % chosen.size()]};
  }
  return placements;
}

ChannelShape shape_of(RecordFormat format, const Options& options) {
  const u32 capacity = std::bit_floor(options.capacity_bytes / format.bytes);
  // A message does not wrap, but runs on past the ring's end.
  const std::size_t spare_bytes = format.messages ? longest_message(capacity) : 0;
  // In batch mode, every record is to go by the copy engine.
  const bool has_packets = !format.messages && options.mode != Mode::batch;
  return {.record_bytes = static_cast<u32>(format.bytes),
          .messages = format.messages,
          .capacity = capacity,
          .slots = std::clamp(capacity, min_slots, max_slots),
          .packet_words = has_packets ? words_in_packet(format.bytes) : 0,
          .partitions = static_cast<u32>(options.partitions),
          .data_stride = round_up(capacity * format.bytes + spare_bytes, max_record_bytes),
          .drops = options.overflow == Overflow::drop};
}

}  // namespace

void validate(RecordFormat format, const Options& options) {
  require_sizes(format.bytes, options.capacity_bytes, options.partitions, max_partitions);
  checked_enum<Mode>("mode", static_cast<int>(options.mode));
  checked_enum<Overflow>("overflow", static_cast<int>(options.overflow));
  checked_enum<Wait>("wait", static_cast<int>(options.wait));
  require(options.batch_bytes <= options.capacity_bytes, "batch_bytes", options.batch_bytes,
          "0 (a quarter of the ring) to ", options.capacity_bytes, " (capacity_bytes)");
  require(options.linger.count() >= 0 && options.linger.count() <= 3600, "linger",
          time_text(options.linger), "0 to 3600 s");
  for (const int cpu : options.consumer_cpus) {
    const int cpus = get_nprocs_conf();
    require(cpu >= 0 && cpu < cpus, "an entry of consumer_cpus", cpu, "0 to ", cpus - 1);
  }
}

ChannelConfig::ChannelConfig(RecordFormat format, const Options& options, const Device& device)
    : ChannelShape(shape_of(format, options)),
      mode(options.mode),
      batch_records(std::clamp<std::size_t>(
          options.batch_bytes != 0 ? options.batch_bytes / record_bytes : capacity / 4, 1,
          capacity)),
      linger(options.linger),
      rests(options.wait != Wait::spin),
      placements(place_pollers(options, device)),
      cpus_chosen(!options.consumer_cpus.empty()) {
  // Producers on the CPU backend may need the core of a consumer that spins.
  if (options.wait == Wait::spin) waiting = device.is_gpu() ? Waiter::spin : Waiter::yield;
  if (mode != Mode::batch) return;
  if (const std::string why = device.is_gpu() ? why_launches_block() : ""; !why.empty()) {
    throw Error(message("batch mode cannot work ", why,
                        ": its copies would wait for the kernel, and the kernel for them. Use ",
                        "zero-copy mode; to profile it, run ncu with --replay-mode application."));
  }
  ring_on_device = true;
  device_bytes = data_bytes();
  // Each read of host memory by a kernel holds the copy engine up, so that eight blocked producers
  // can cost two thirds of the link. They therefore read about four times a lap.
  constexpr std::size_t bytes_a_nanosecond = 50;
  poll_nanoseconds = std::min<std::size_t>(data_bytes() / 4 / bytes_a_nanosecond, 200'000);
}

Footprint ChannelShape::footprint() const {
  return {.pinned_bytes = scratch_offset() + line_bytes + 2 * anchor_bytes(),
          .device_bytes = device_bytes,
          .anchor = {sizeof(HostStatus) + sizeof(HostControl) * partitions + extra_control_bytes,
                     anchor_bytes(), partitions},
          .control = {},
          .batch_queues = device_bytes != 0 ? partitions : 0};
}

}  // namespace hoststream::detail
