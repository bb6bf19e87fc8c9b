#pragma once

#include <hoststream/detail/raw_channel.hpp>
#include <memory>
#include <optional>
#include <vector>

#include "backend/device.hpp"
#include "memory/blocks.hpp"
#include "memory/shape.hpp"

namespace hoststream::detail {

/// What one channel after another reuses.
struct RingMemory {
  RingMemory(Device& device, const Shape& shape)
      : pinned_bytes(shape.pinned_bytes()),
        device_bytes(shape.device_bytes()),
        pinned(device, pinned_bytes + max_partitions * line_bytes),
        on_device(device, device_bytes) {}

  /// Each queue keeps its progress on a line of its own, after the part that channels use.
  void add_queue(Device& device) {
    const std::size_t offset = pinned_bytes + queues.size() * line_bytes;
    queues.push_back(device.make_queue(reinterpret_cast<u64*>(pinned.host() + offset),
                                       pinned.mapped() + offset));
  }

  /// True if it is large enough, and not wastefully so.
  [[nodiscard]] bool suits(const Shape& shape) const {
    const auto near = [](std::size_t have, std::size_t need) {
      return need <= have && have <= 2 * need;
    };
    return near(pinned_bytes, shape.pinned_bytes()) && near(device_bytes, shape.device_bytes());
  }

  std::size_t pinned_bytes;
  std::size_t device_bytes;
  PinnedBlock pinned;
  DeviceBlock on_device;
  std::vector<std::unique_ptr<CopyQueue>> queues;
};

/// A channel's control cells, which are never reused.
struct Cells {
  Byte* host;
  Byte* mapped;
  Byte* on_device;
};

/// What an audit of the device's cursors finds.
enum class Audit : std::uint8_t {
  unknown,  ///< Its copies have not completed.
  busy,     ///< A push may be in flight.
  quiet,    ///< No push is in flight or can start, but some claims were never read.
  clean     ///< The same, and every claim was read.
};

/// One channel's shared memory, laid out.
class Storage {
 public:
  Storage(const Shape& shape, bool for_gpu, Cells cells, std::unique_ptr<RingMemory> memory);

  /// Sets every word to its first value. Throws if that takes longer than `patience`.
  void initialize(Cursor origin, Seconds patience);

  [[nodiscard]] const Shape& shape() const { return shape_; }
  /// The rings as the host addresses them; `data` is the pinned ring in both modes.
  [[nodiscard]] const Ring& host_ring() const { return host_ring_; }
  [[nodiscard]] const Ring& producer_ring() const { return producer_ring_; }
  [[nodiscard]] CopyQueue& queue(u32 partition) const { return *memory_->queues.at(partition); }
  [[nodiscard]] const RingMemory& memory() const { return *memory_; }

  /// Tells the audit where a partition's poller has stopped.
  void set_read(u32 partition, Cursor cursor) { read_.at(partition) = cursor; }

  /// Makes every later push fail, and finds out whether earlier ones are still in flight. It goes
  /// on with an audit that an earlier call left `unknown`.
  Audit seal(Seconds patience);

  /// Allowed once an audit has found no push in flight.
  std::unique_ptr<RingMemory> give_up_memory() { return std::move(memory_); }

 private:
  [[nodiscard]] ChannelCell* image(int which) const;
  [[nodiscard]] bool await_copies(Seconds patience) const;
  void mark_copies();
  [[nodiscard]] Audit read_audit() const;

  Shape shape_;
  std::unique_ptr<RingMemory> memory_;
  Ring host_ring_{};
  Ring producer_ring_{};
  std::vector<Cursor> read_;
  std::vector<std::uint64_t> marks_;
  std::optional<Audit> audit_;
};

}  // namespace hoststream::detail
