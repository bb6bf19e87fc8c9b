#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <hoststream/detail/layout.hpp>
#include <hoststream/options.hpp>

#include "memory/blocks.hpp"

namespace hoststream::detail {

/// The sizes that follow from valid options. A channel's pinned block holds its data rings, then
/// its commit words, then scratch for two images of its device cells.
struct Shape {
  Shape(std::size_t bytes_in_record, const Options& options)
      : record_bytes(bytes_in_record),
        capacity(std::bit_floor(options.capacity_bytes / bytes_in_record)),
        slots(std::clamp(capacity, min_slots, max_slots)),
        partitions(options.partitions),
        batch(options.mode == Mode::batch),
        drops(options.overflow == Overflow::drop) {}

  [[nodiscard]] std::size_t data_stride() const {
    return round_up(std::size_t{capacity} * record_bytes, max_record_bytes);
  }
  [[nodiscard]] std::size_t data_bytes() const { return data_stride() * partitions; }
  [[nodiscard]] std::size_t scratch_offset() const {
    return round_up(data_bytes() + sizeof(Word) * slots * partitions, line_bytes);
  }
  [[nodiscard]] std::size_t cell_bytes() const {
    return sizeof(ChannelCell) + sizeof(PartitionCell) * partitions;
  }
  [[nodiscard]] std::size_t word_bytes() const {
    return sizeof(ChannelWords) + sizeof(PartitionWords) * partitions;
  }
  [[nodiscard]] std::size_t pinned_bytes() const { return scratch_offset() + 2 * cell_bytes(); }
  [[nodiscard]] std::size_t device_bytes() const { return batch ? data_bytes() : 0; }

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
};

}  // namespace hoststream::detail
