#pragma once

#include <bit>
#include <hoststream/detail/device/copy.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>
#include <hoststream/feed_options.hpp>
#include <span>

#include "memory/storage.hpp"

namespace hoststream::detail {

/// The sizes that follow from a feed's valid options. The pinned block holds the data rings, then
/// scratch for copies.
struct FeedConfig {
  FeedConfig(std::size_t bytes_in_record, const FeedOptions& options)
      : record_bytes(bytes_in_record),
        capacity(options.capacity_bytes / bytes_in_record),
        // A ring of whole lines keeps reads that start on a line there, lap after lap.
        slots(round_up(capacity + capacity / 8, line_bytes / grain(record_bytes, line_bytes))),
        partitions(options.partitions) {}

  [[nodiscard]] std::size_t data_stride() const { return std::size_t{slots} * record_bytes; }
  [[nodiscard]] std::size_t data_bytes() const { return data_stride() * partitions; }
  [[nodiscard]] Footprint footprint() const {
    const std::size_t controls = std::bit_ceil(partitions);  // Few sizes mean more reuse.
    return {.pinned_bytes = data_bytes() + line_bytes + sizeof(FeedDeviceControl) * controls,
            .device_bytes = 0,
            .anchor = {sizeof(HostStatus), sizeof(FeedAnchor)},
            .control = {sizeof(FeedHostControl) * controls, sizeof(FeedDeviceControl) * controls},
            .batch_queues = 0};
  }

  u32 record_bytes;
  u32 capacity;
  u32 slots;
  u32 partitions;
};

/// One feed's shared memory, laid out.
class FeedStorage final : public Storage {
 public:
  FeedStorage(const FeedConfig& config, Allocation allocation);

  /// Sets every word to its first value. Readers will get their requests through `owner`.
  void initialize(const Signals& owner, Seconds stall_timeout);

  [[nodiscard]] u32 record_bytes() const { return record_bytes_; }
  [[nodiscard]] const FeedRing& host_ring() const { return host_ring_; }
  [[nodiscard]] const FeedRing& reader_ring() const { return reader_ring_; }
  [[nodiscard]] const HostStatus& owners_status() const { return *owners_status_; }

  bool retire(Seconds patience) override;

 private:
  [[nodiscard]] std::span<FeedDeviceControl> scratch_controls() const;

  u32 record_bytes_;
  FeedRing host_ring_;
  FeedRing reader_ring_;
  FeedAnchor* scratch_;
  const HostStatus* owners_status_ = nullptr;
};

}  // namespace hoststream::detail
