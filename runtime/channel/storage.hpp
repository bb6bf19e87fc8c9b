#pragma once

#include <vector>

#include "channel/config.hpp"
#include "memory/storage.hpp"

namespace hoststream::detail {

/// What an audit of the device's claims finds.
enum class Audit : std::uint8_t {
  unknown,  ///< Its copies have not completed.
  busy,     ///< A push may be in flight.
  quiet,    ///< No push is in flight or can start, but some claims were never read.
  clean     ///< No push is in flight or can start, and every claim was read.
};

/// One channel's shared memory, laid out.
class ChannelStorage final : public Storage {
 public:
  ChannelStorage(const ChannelShape& shape, Allocation allocation);

  /// Sets every word to its first value.
  void initialize(Cursor origin, Seconds stall_timeout);

  /// The handle with which producers push to all partitions.
  [[nodiscard]] u64 handle() const { return handle_; }
  /// A ring as the host addresses it; `data` is the pinned ring in both modes.
  [[nodiscard]] Ring host_ring(u32 partition) const;
  [[nodiscard]] Ring producer_ring(u32 partition) const;
  [[nodiscard]] Byte* device_block() const { return memory_.rings->on_device->data(); }
  [[nodiscard]] CopyQueue& batch_queue(u32 partition) const {
    return *memory_.rings->queues.at(1 + partition);
  }

  /// Tells the audit up to where a partition's poller has read every claim.
  void set_read(u32 partition, Cursor read) { read_.at(partition) = read; }
  /// Makes every later push fail, and finds out whether earlier ones are still in flight.
  Audit audit(Seconds patience);
  /// The records of the pushes that had been answered `cancelled` by the time of the last audit.
  [[nodiscard]] u64 refused(u32 partition) const;
  bool retire(Seconds patience) override;

 private:
  [[nodiscard]] Ring lay_out(u32 partition, Byte* control, Byte* pinned) const;
  /// One of two pinned copies of the anchor and of what follows it.
  [[nodiscard]] ChannelAnchor& snapshot(int index) const;
  void shut_out(bool for_good);
  Audit count_claims(Seconds patience);

  ChannelShape shape_;
  u64 handle_;
  Word* scratch_;  // A line, which the snapshots follow.
  std::vector<Cursor> read_;
};

}  // namespace hoststream::detail
