#pragma once

#include <hoststream/detail/device/copy.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>
#include <hoststream/feed_options.hpp>

#include "memory/storage.hpp"
#include "memory/tenant.hpp"

namespace hoststream::detail {

/// The sizes that follow from valid options. A feed's pinned block holds its data rings, then
/// scratch for an image of its device cells.
struct FeedShape {
  FeedShape(std::size_t bytes_in_record, const FeedOptions& options)
      : record_bytes(bytes_in_record),
        capacity(options.capacity_bytes / bytes_in_record),
        // A ring of whole lines keeps reads that start on a line there, lap after lap.
        slots(round_up(capacity + capacity / 8, line_bytes / grain(record_bytes, line_bytes))),
        partitions(options.partitions) {}

  [[nodiscard]] std::size_t data_stride() const { return std::size_t{slots} * record_bytes; }
  [[nodiscard]] std::size_t data_bytes() const { return data_stride() * partitions; }
  [[nodiscard]] std::size_t cell_bytes() const {
    return sizeof(FeedDescriptor) + sizeof(FeedCell) * partitions;
  }
  [[nodiscard]] Footprint footprint() const {
    return {.pinned_bytes = data_bytes() + cell_bytes(),
            .device_bytes = 0,
            .word_bytes = sizeof(FeedWords) * partitions,
            .cell_bytes = cell_bytes(),
            .queues = 1};
  }

  u32 record_bytes;
  u32 capacity;
  u32 slots;
  u32 partitions;
};

/// One feed's shared memory, laid out.
class FeedStorage final : public Tenant {
 public:
  FeedStorage(const FeedShape& shape, Lot lot);

  /// Ties it to the control cells of a channel, and sets every word to its first value.
  void initialize(const Storage& channel, Seconds stall_timeout);

  [[nodiscard]] const FeedShape& shape() const { return shape_; }
  [[nodiscard]] const FeedRing& host_ring() const { return host_ring_; }
  [[nodiscard]] const FeedRing& reader_ring() const { return reader_ring_; }
  [[nodiscard]] u64 handle() const;

  bool at_rest(Seconds patience) override;

 private:
  [[nodiscard]] FeedDescriptor* image() const;
  [[nodiscard]] bool reached_heads(u64 (*count_of)(const FeedWords&)) const;

  FeedShape shape_;
  FeedDescriptor* on_device_;
  FeedRing host_ring_;
  FeedRing reader_ring_;
};

}  // namespace hoststream::detail
