// Owned blocks of pinned and of device memory. Destroying one waits for every running kernel.
#pragma once

#include <cstddef>
#include <hoststream/detail/wire/basics.hpp>

#include "backend/device.hpp"

namespace hoststream::detail {

constexpr std::size_t round_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// Zeroed host memory near the GPU. We map the pages ourselves and then pin them, so that we choose
/// their node, and so that they stay readable after a device reset and while the process exits.
class PinnedBlock : Immovable {
 public:
  PinnedBlock(Device& device, std::size_t bytes);
  ~PinnedBlock();

  [[nodiscard]] Byte* host() const { return host_; }
  /// The same bytes as producers address them.
  [[nodiscard]] Byte* mapped() const { return mapped_; }

 private:
  Device& device_;
  void* mapping_;
  std::size_t mapping_bytes_;
  Byte* host_;
  Byte* mapped_;
};

class DeviceBlock : Immovable {
 public:
  DeviceBlock(Device& device, std::size_t bytes)
      : device_(device), data_(static_cast<Byte*>(device.allocate(bytes))) {}
  ~DeviceBlock() { device_.deallocate(data_); }

  [[nodiscard]] Byte* data() const { return data_; }

 private:
  Device& device_;
  Byte* data_;
};

}  // namespace hoststream::detail
