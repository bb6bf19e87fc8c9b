// What a pool lends: the memory of one channel or feed.
#pragma once

#include <hoststream/detail/wire/layout.hpp>
#include <memory>
#include <vector>

#include "backend/device.hpp"
#include "memory/blocks.hpp"

namespace hoststream::detail {

/// The bytes of control memory on the host and on the device. A piece of it is reused only for the
/// same sizes, so that a late writer finds the same kind of word at each address.
using ControlSizes = std::pair<std::size_t, std::size_t>;

/// What is asked of a pool.
struct Footprint {
  std::size_t pinned_bytes;
  std::size_t device_bytes;
  ControlSizes control;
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

/// A piece of control memory. The part on the host starts with a HostStatus.
struct ControlMemory {
  ControlSizes sizes;
  Byte* host;
  Byte* mapped;  ///< The same bytes as the device addresses them.
  Byte* on_device;
};

struct Allocation {
  std::unique_ptr<RingMemory> rings;
  ControlMemory control;
  Byte* anchor;  ///< A line of device memory that nobody else will ever get.
  bool for_gpu;
};

/// The words by which the host and the kernels signal to each other.
struct Signals {
  Anchor* anchor;
  HostStatus* status;
  HostStatus* mapped_status;
  unsigned short poll_microseconds;
};

class Storage : public Interface {
 public:
  /// Once its user has let go, this shuts late kernels out, and returns true if none is still
  /// inside. It waits for each round of its copies for `patience` at most.
  virtual bool retire(Seconds patience) = 0;

 protected:
  explicit Storage(Allocation allocation) : memory_(std::move(allocation)) {}

  [[nodiscard]] Signals own_signals(unsigned short poll_microseconds) const;
  [[nodiscard]] CopyQueue& control_queue() const { return *memory_.rings->queues.front(); }
  /// Copies first values to the device. `image` has the anchor's line, then `control_bytes` of
  /// control memory. Throws if that takes too long.
  void upload(Byte* image, std::size_t control_bytes, Seconds stall_timeout) const;
  /// Queues a copy that sets the anchor's signals, by way of the pinned `scratch`.
  void send_signals(u64 signals, Word& scratch) const;
  /// Waits for the copies that have been marked, in every queue.
  [[nodiscard]] bool await_copies(Seconds patience) const;

  Allocation memory_;

 private:
  friend class Pool;
};

}  // namespace hoststream::detail
