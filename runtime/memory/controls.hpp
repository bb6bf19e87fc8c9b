#pragma once

#include <deque>
#include <list>
#include <map>
#include <mutex>

#include "memory/storage.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

/// Hands out a device's anchors and control memory, which late kernels may always touch, and which
/// are therefore reused but never freed. Any thread may call any member.
class Controls {
 public:
  /// A GPU thread that has found its channel alive writes there within microseconds. Host threads
  /// count themselves in, and need no rest. See visit.hpp.
  static constexpr Seconds anchor_rest = std::chrono::seconds(1);

  explicit Controls(Device& device) : device_(device) {}

  /// Gives a piece whose host side is zeroed.
  ControlMemory take(const ControlShape& shape);
  /// Takes back a piece that may be used again at once.
  void give_back(const ControlMemory& piece);
  /// Takes back an anchor that has just been retired. After its rest it gets the next generation,
  /// and after the last one it is left alone for good.
  void put_to_rest(ControlMemory anchor);
  /// True if the application has reset the device, or destroyed the context.
  bool outlived_device();

 private:
  /// Hands out small pieces of blocks.
  template <class Block>
  struct Slabs {
    /// Returns the piece's offset in the last block.
    std::size_t cut(Device& device, std::size_t bytes);
    std::list<Block> blocks;
    std::size_t left = 0;
  };
  struct Spare {
    ControlMemory piece;
    Seconds rest;
    Stopwatch rested{};
  };

  Device& device_;
  std::mutex mutex_;
  Slabs<PinnedBlock> host_slabs_;
  Slabs<DeviceBlock> device_slabs_;
  std::map<ControlShape, std::deque<Spare>> spare_;  // Those that are ready first come first.
};

}  // namespace hoststream::detail
