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
  ChannelStorage(const ChannelConfig& config, Allocation allocation);

  /// Sets every word to its first value.
  void initialize(Cursor origin, Seconds stall_timeout);

  /// The rings as the host addresses them; `data` is the pinned ring in both modes.
  [[nodiscard]] const Ring& host_ring() const { return host_ring_; }
  [[nodiscard]] const Ring& producer_ring() const { return producer_ring_; }
  [[nodiscard]] Byte* device_block() const { return memory_.rings->on_device->data(); }
  [[nodiscard]] Signals signals() const { return own_signals(host_ring_.poll_microseconds); }
  [[nodiscard]] CopyQueue& batch_queue(u32 partition) const {
    return *memory_.rings->queues.at(1 + partition);
  }

  /// Tells the audit up to where a partition's poller has read every claim.
  void set_read(u32 partition, Cursor read) { read_.at(partition) = read; }
  /// Makes every later push fail, and finds out whether earlier ones are still in flight.
  Audit audit(Seconds patience, u64 signals = request_bits);
  bool retire(Seconds patience) override;

 private:
  Kind kind_;
  u32 extra_control_bytes_;
  Ring host_ring_;
  Ring producer_ring_;
  ChannelAnchor* scratch_;  // At least four lines.
  std::vector<Cursor> read_;
};

}  // namespace hoststream::detail
