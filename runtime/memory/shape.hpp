#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/options.hpp>

#include "memory/tenant.hpp"

namespace hoststream::detail {

/// The sizes that follow from valid options. A channel's pinned block holds its data rings, then
/// its commit words, then scratch for two images of its device cells.
struct Shape {
  Shape(Cargo cargo, const Options& options)
      : record_bytes(cargo.unit_bytes),
        capacity(std::bit_floor(options.capacity_bytes / cargo.unit_bytes)),
        slots(std::clamp(capacity, min_slots, max_slots)),
        partitions(cargo.sort == Cargo::nothing ? 0 : options.partitions),
        batch(options.mode == Mode::batch),
        drops(options.overflow == Overflow::drop),
        messages(cargo.sort == Cargo::messages) {}

  [[nodiscard]] Kind kind() const { return messages ? 0 : record_bytes; }

  [[nodiscard]] std::size_t data_stride() const {
    const std::size_t overhang = messages ? longest_message(capacity) : 0;
    return round_up(std::size_t{capacity} * record_bytes + overhang, max_record_bytes);
  }
  [[nodiscard]] std::size_t data_bytes() const { return data_stride() * partitions; }
  [[nodiscard]] std::size_t scratch_offset() const {
    return round_up(data_bytes() + sizeof(Word) * slots * partitions, line_bytes);
  }
  [[nodiscard]] std::size_t cell_bytes() const {
    return sizeof(ChannelCell) + sizeof(PartitionCell) * partitions;
  }
  [[nodiscard]] Footprint footprint() const {
    return {.pinned_bytes = scratch_offset() + 2 * cell_bytes(),
            .device_bytes = batch ? data_bytes() : 0,
            .word_bytes = sizeof(ChannelWords) + sizeof(PartitionWords) * partitions,
            .cell_bytes = cell_bytes(),
            .queues = batch ? partitions : 1};
  }

  /// Each read of host memory by a kernel holds the copy engine up, so that eight blocked producers
  /// can cost two thirds of the link. In batch mode they therefore read about four times a lap.
  [[nodiscard]] unsigned short poll_microseconds() const {
    constexpr std::size_t bytes_a_microsecond = 50'000;
    return batch ? std::min<std::size_t>(data_bytes() / 4 / bytes_a_microsecond, 200) : 0;
  }

  u32 record_bytes;
  u32 capacity;
  u32 slots;
  u32 partitions;
  bool batch;
  bool drops;
  bool messages;  ///< Then a record of the ring is a MessageUnit, and a claim is a message.
};

}  // namespace hoststream::detail
