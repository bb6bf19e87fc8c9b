// What a pool lends: the memory of one channel or feed.
#pragma once

#include <hoststream/detail/wire/layout.hpp>
#include <memory>
#include <vector>

#include "backend/device.hpp"
#include "memory/blocks.hpp"

namespace hoststream::detail {

/// The size of a piece of memory that is never freed. A piece is reused only for the same shape, so
/// that a late kernel finds the same kind of word at each address.
struct ControlShape {
  std::size_t host_bytes;
  std::size_t device_bytes;
  u32 partitions = 0;  ///< See Anchor.
  friend auto operator<=>(const ControlShape&, const ControlShape&) = default;
};

/// What is asked of a pool.
struct Footprint {
  std::size_t pinned_bytes;
  std::size_t device_bytes;
  ControlShape anchor;   ///< It starts with a HostStatus on the host, and an Anchor on the device.
  ControlShape control;  ///< A feed's control memory, which is reused without a rest.
  std::size_t batch_queues;
};

/// Rings, and the queues that copy to and from them.
struct RingMemory {
  RingMemory(Device& device, std::size_t bytes)
      : pinned_bytes(bytes), pinned(device, bytes + (1 + max_partitions) * line_bytes) {}

  /// The first queue is for control words. Each keeps its progress on a line after the rings.
  void add_queue(Device& device) {
    const std::size_t offset = pinned_bytes + queues.size() * line_bytes;
    queues.push_back(device.make_queue(queues.empty() ? Traffic::control : Traffic::records,
                                       reinterpret_cast<u64*>(pinned.host() + offset),
                                       pinned.mapped() + offset));
  }

  std::size_t pinned_bytes;
  std::size_t device_bytes = 0;
  PinnedBlock pinned;
  std::unique_ptr<DeviceBlock> on_device;
  std::vector<std::unique_ptr<CopyQueue>> queues;
};

/// A piece of memory that is never freed.
struct ControlMemory {
  ControlShape shape;
  Byte* host;
  Byte* mapped;  ///< The same bytes as the device addresses them.
  Byte* on_device;
  u64 generation = 0;  ///< Of an anchor, as it stands in a handle.
};

struct Allocation {
  std::unique_ptr<RingMemory> rings;
  ControlMemory anchor;
  ControlMemory control;
  bool for_gpu;
};

/// The words by which the host and the kernels signal to each other.
struct Signals {
  u64 handle;
  HostStatus* status;
};

class Storage : public Interface {
 public:
  /// Once its user has let go, this shuts late kernels out, and returns true if none is still
  /// inside. It waits for each round of its copies for `patience` at most.
  virtual bool retire(Seconds patience) = 0;

  [[nodiscard]] Signals signals() const;

 protected:
  explicit Storage(Allocation allocation) : memory_(std::move(allocation)) {}

  [[nodiscard]] CopyQueue& control_queue() const { return *memory_.rings->queues.front(); }
  /// Completes `image`, which is followed by the rest of the anchor's memory and then by the
  /// control memory, and copies all that to the device. Throws if that takes too long.
  void upload(Anchor& image, Kind kind, Seconds stall_timeout) const;
  /// Queues a copy that sets the anchor's signals, by way of the pinned `scratch`.
  void send_signals(u64 signals, Word& scratch) const;
  /// Waits for the copies that have been marked, in every queue.
  [[nodiscard]] bool await_copies(Seconds patience) const;

  Allocation memory_;

 private:
  friend class Pool;
};

}  // namespace hoststream::detail
