#pragma once

#include <cstddef>
#include <vector>

#include "lifecycle/core.hpp"

namespace hoststream::detail {

/// Throws std::invalid_argument for a bad option of those that Settings does not check.
void validate(RecordFormat format, const Options& options);

/// The sizes of a channel's memory. The pinned block holds the data rings, then each partition's
/// commit words and packets, and then scratch for copies.
struct ChannelShape {
  [[nodiscard]] RecordFormat format() const {
    return {messages ? sizeof(MessageUnit) : record_bytes, messages};
  }
  [[nodiscard]] std::size_t data_bytes() const { return data_stride * partitions; }
  /// A partition's commit words and packets.
  [[nodiscard]] std::size_t words_each() const {
    return slots + std::size_t{slots} / 2 * packet_words;
  }
  [[nodiscard]] std::size_t scratch_offset() const {
    return round_up(data_bytes() + sizeof(Word) * words_each() * partitions, line_bytes);
  }
  [[nodiscard]] std::size_t anchor_bytes() const {
    return sizeof(ChannelAnchor) + sizeof(DeviceControl) * partitions + extra_control_bytes;
  }
  [[nodiscard]] Footprint footprint() const;

  u32 record_bytes;
  bool messages;  ///< Then a record of the ring is a MessageUnit, and a claim is a message.
  u32 capacity;
  u32 slots;
  u32 packet_words;  ///< 0 if the channel has no packets.
  u32 partitions;
  std::size_t data_stride;
  bool drops;
  bool ring_on_device = false;   ///< Producers write their records to the device block.
  std::size_t device_bytes = 0;  ///< The size of that block. With one, each partition has a queue.
  /// Zeroed lines that follow the HostControl and the DeviceControl, for a tap's words.
  u32 extra_control_bytes = 0;
  u32 poll_nanoseconds = 0;   ///< See Ring.
  u32 run_bytes = 128 << 10;  ///< The most that a subscriber gets in one call.
};

/// A channel's valid options, with every default filled in, and the sizes that follow from them.
struct ChannelConfig : ChannelShape {
  ChannelConfig(RecordFormat format, const Options& options, const Device& device);

  Mode mode;
  u32 batch_records;
  Seconds linger;

  Waiter::Policy waiting = Waiter::spin_then_nap;  ///< How consumers wait.
  bool rests;                                      ///< See Pacer.
  std::vector<Placement> placements;               ///< Of each partition's thread.
  bool cpus_chosen;  ///< By the user, so that failing to use them is an error.
};

}  // namespace hoststream::detail
