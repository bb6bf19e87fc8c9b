#include "memory/controls.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>
#include <span>
#include <utility>

namespace hoststream::detail {

template <class Block>
std::size_t Controls::Slabs<Block>::cut(Device& device, std::size_t bytes) {
  bytes = round_up(bytes, anchor_alignment);
  if (left < bytes) {
    const std::size_t size = std::max(bytes, std::size_t{256} << 10);
    blocks.emplace_back(device, size);
    left = size;
  }
  return left -= bytes;
}

ControlMemory Controls::take(const ControlShape& shape) {
  if (shape.device_bytes == 0) return {};
  const std::scoped_lock lock(mutex_);
  if (auto& spare = spare_[shape];
      !spare.empty() && spare.front().rested.elapsed() >= spare.front().rest) {
    const ControlMemory piece = spare.front().piece;
    spare.pop_front();
    // Late kernels may be reading these words. The release follows the audits that cancelled them.
    for (Word& word :
         std::span(reinterpret_cast<Word*>(piece.host), shape.host_bytes / sizeof(Word))) {
      store<Scope::system, Order::release>(word, u64{0});
    }
    return piece;
  }
  const std::size_t on_host = host_slabs_.cut(device_, shape.host_bytes);
  const std::size_t on_device = device_slabs_.cut(device_, shape.device_bytes);
  const PinnedBlock& slab = host_slabs_.blocks.back();
  return {shape, slab.host() + on_host, slab.mapped() + on_host,
          device_slabs_.blocks.back().data() + on_device};
}

void Controls::give_back(const ControlMemory& piece) {
  const std::scoped_lock lock(mutex_);
  if (piece.on_device != nullptr) spare_[piece.shape].push_front({piece, Seconds(0)});
}

void Controls::put_to_rest(ControlMemory anchor) {
  anchor.generation += one_generation;
  const std::scoped_lock lock(mutex_);
  // A handle must fit in a signed integer, as which PyTorch and CuPy pass it.
  if (anchor.on_device != nullptr && std::in_range<std::int64_t>(anchor.generation)) {
    spare_[anchor.shape].push_back({anchor, device_.is_gpu() ? anchor_rest : Seconds(0)});
  }
}

bool Controls::outlived_device() {
  const std::scoped_lock lock(mutex_);
  return !host_slabs_.blocks.empty() && !device_.still_pinned(host_slabs_.blocks.front().host());
}

}  // namespace hoststream::detail
