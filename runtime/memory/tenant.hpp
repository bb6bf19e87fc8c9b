// What channels and feeds have in common as users of a pool's memory.
#pragma once

#include <cstdint>
#include <hoststream/detail/wire/layout.hpp>
#include <memory>
#include <vector>

#include "backend/device.hpp"
#include "memory/blocks.hpp"

namespace hoststream::detail {

/// What a tenant asks of a pool.
struct Footprint {
  std::size_t pinned_bytes;
  std::size_t device_bytes;
  std::size_t word_bytes;  ///< Control cells in host memory, ...
  std::size_t cell_bytes;  ///< ... and in device memory.
  std::size_t queues;
};

/// What one tenant after another reuses.
struct RingMemory {
  RingMemory(Device& device, const Footprint& needed)
      : pinned_bytes(needed.pinned_bytes),
        device_bytes(needed.device_bytes),
        pinned(device, pinned_bytes + max_partitions * line_bytes),
        on_device(device, device_bytes) {}

  /// Each queue keeps its progress on a line of its own, after the part that tenants use.
  void add_queue(Device& device) {
    const std::size_t offset = pinned_bytes + queues.size() * line_bytes;
    queues.push_back(device.make_queue(reinterpret_cast<u64*>(pinned.host() + offset),
                                       pinned.mapped() + offset));
  }

  /// True if it is large enough, and not wastefully so.
  [[nodiscard]] bool suits(const Footprint& needed) const {
    const auto near = [](std::size_t have, std::size_t need) {
      return need <= have && have <= 2 * need;
    };
    return near(pinned_bytes, needed.pinned_bytes) && near(device_bytes, needed.device_bytes);
  }

  std::size_t pinned_bytes;
  std::size_t device_bytes;
  PinnedBlock pinned;
  DeviceBlock on_device;
  std::vector<std::unique_ptr<CopyQueue>> queues;
};

/// A tenant's control cells, which are never reused.
struct Cells {
  Byte* host;
  Byte* mapped;
  Byte* on_device;
};

struct Lot {
  Cells cells;
  std::unique_ptr<RingMemory> memory;
  bool for_gpu;
};

class Tenant : public Interface {
 public:
  /// For a retired tenant: true if no kernel can touch its ring any more. It may make that so, and
  /// waits for its copies for `patience` at most.
  virtual bool at_rest(Seconds patience) = 0;

  [[nodiscard]] const RingMemory& memory() const { return *memory_; }
  [[nodiscard]] CopyQueue& queue(u32 index) const { return *memory_->queues.at(index); }
  /// Allowed once it is at rest.
  std::unique_ptr<RingMemory> give_up_memory() { return std::move(memory_); }

 protected:
  explicit Tenant(std::unique_ptr<RingMemory> memory) : memory_(std::move(memory)) {}

  /// Copies the first values of the device's cells. Throws if that takes too long.
  void upload_cells(void* to, void* image, std::size_t bytes, Seconds stall_timeout);
  void mark_copies();
  /// Waits for the copies up to the last `mark_copies`.
  [[nodiscard]] bool await_copies(Seconds patience) const;

 private:
  std::unique_ptr<RingMemory> memory_;
  std::vector<std::uint64_t> marks_;
};

}  // namespace hoststream::detail
