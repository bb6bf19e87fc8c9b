#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <optional>
#include <vector>

#include "memory/shape.hpp"
#include "memory/tenant.hpp"

namespace hoststream::detail {

/// What an audit of the device's cursors finds.
enum class Audit : std::uint8_t {
  unknown,  ///< Its copies have not completed.
  busy,     ///< A push may be in flight.
  quiet,    ///< No push is in flight or can start, but some claims were never read.
  clean     ///< The same, and every claim was read.
};

/// One channel's shared memory, laid out.
class Storage final : public Tenant {
 public:
  Storage(const Shape& shape, Lot lot);

  /// Sets every word to its first value.
  void initialize(Cursor origin, Seconds stall_timeout);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The rings as the host addresses them; `data` is the pinned ring in both modes.
  [[nodiscard]] const Ring& host_ring() const { return host_ring_; }
  [[nodiscard]] const Ring& producer_ring() const { return producer_ring_; }

  /// Tells the audit where a partition's poller has stopped.
  void set_read(u32 partition, Cursor cursor) { read_.at(partition) = cursor; }

  /// Makes every later push fail, and finds out whether earlier ones are still in flight. It goes
  /// on with an audit that an earlier call left `unknown`.
  Audit seal(Seconds patience);
  bool at_rest(Seconds patience) override;

 private:
  [[nodiscard]] ChannelCell* image(int which) const;
  [[nodiscard]] Audit read_audit() const;

  Shape shape_;
  Ring host_ring_{};
  Ring producer_ring_{};
  std::vector<Cursor> read_;
  std::optional<Audit> audit_;
};

}  // namespace hoststream::detail
