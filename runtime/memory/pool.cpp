#include "memory/pool.hpp"

#include <algorithm>
#include <hoststream/channel.hpp>
#include <hoststream/detail/device/atomics.hpp>
#include <list>

#include "system/process.hpp"

namespace hoststream::detail {
namespace {

/// An audit takes some 20 us. If its copies are held up, a new ring is the better way.
constexpr Seconds audit_patience = std::chrono::milliseconds(5);

/// Rings that no kernel has ever seen.
struct Unused final : Storage {
  explicit Unused(std::unique_ptr<RingMemory> rings) : Storage({std::move(rings), {}, {}, {}}) {}
  bool retire(Seconds /*patience*/) override { return true; }
};

struct Registry {
  std::mutex mutex;
  std::map<std::optional<u64>, Pool*> current;  // By the id of the context, if there is one.
  std::list<Pool> all;
};

}  // namespace

Pool& Pool::of(std::optional<int> cuda_device) {
  const auto context = cuda_device ? std::optional(find_cuda_context(*cuda_device)) : std::nullopt;
  const auto key = context ? std::optional(context->id) : std::nullopt;
  auto& pools = per_process<Registry>();
  const std::scoped_lock lock(pools.mutex);
  if (const auto found = pools.current.find(key);
      found != pools.current.end() && !found->second->controls_.outlived_device()) {
    return *found->second;
  }
  Pool& pool = pools.all.emplace_back(context ? open_cuda_device(*context) : open_cpu_device());
  pools.current[key] = &pool;
  return pool;
}

std::size_t Pool::trim_all(bool may_wait) {
  auto& pools = per_process<Registry>();
  std::unique_lock lock(pools.mutex);
  const auto current = pools.current;
  lock.unlock();
  std::size_t bytes = 0;
  for (const auto& [key, pool] : current) {
    if (!pool->controls_.outlived_device()) bytes += pool->trim(may_wait);
  }
  return bytes;
}

// Nothing here frees memory when it fails, since that would wait for every running kernel.
Allocation Pool::allocate(const Footprint& needed) {
  Allocation made{nullptr, controls_.take(needed.anchor), {}, device_->is_gpu()};
  try {
    made.control = controls_.take(needed.control);
    made.rings = find_rings(needed);
  } catch (...) {
    controls_.give_back(made.anchor);
    controls_.give_back(made.control);
    throw;
  }
  while (made.rings->queues.size() < 1 + needed.batch_queues) made.rings->add_queue(*device_);
  return made;
}

std::unique_ptr<RingMemory> Pool::find_rings(const Footprint& needed) {
  const std::size_t pinned = needed.pinned_bytes;
  const std::size_t on_device = needed.device_bytes;
  SetAside in_use(*this);
  auto rings = reclaim({pinned, 2 * pinned}, {on_device, 2 * on_device}, in_use);
  if (rings) return rings;
  try {
    rings = reclaim({pinned, 2 * pinned}, {0, 0}, in_use);
    if (!rings) rings = std::make_unique<RingMemory>(*device_, pinned);
    if (on_device != 0) rings->on_device = std::make_unique<DeviceBlock>(*device_, on_device);
    rings->device_bytes = on_device;
    return rings;
  } catch (const Error&) {
    if (rings) GiveBack{this}(new Unused(std::move(rings)));
    rings = reclaim({pinned, SIZE_MAX}, {on_device, SIZE_MAX}, in_use);
    if (!rings) throw;
    return rings;
  }
}

std::unique_ptr<RingMemory> Pool::reclaim(Range pinned, Range on_device, SetAside& in_use) {
  while (true) {
    std::unique_lock lock(cache_mutex_);
    const auto end = cache_.upper_bound(pinned.most);
    const auto found = std::find_if(cache_.lower_bound(pinned.least), end, [&](const auto& entry) {
      const std::size_t bytes = entry.second->memory_.rings->device_bytes;
      return on_device.least <= bytes && bytes <= on_device.most;
    });
    if (found == end) return nullptr;
    const auto tried = in_use.storage.insert(cache_.extract(found));
    lock.unlock();
    if (!tried->second->retire(audit_patience)) continue;
    const bool may_be_cleared =
        tried->second->memory_.anchor.host != nullptr &&
        load<Scope::system>(tried->second->signals().status->slice_abandoned) != 0;
    Allocation memory = std::move(tried->second->memory_);
    in_use.storage.erase(tried);
    if (!may_be_cleared) controls_.put_to_rest(memory.anchor);
    controls_.give_back(memory.control);
    return std::move(memory.rings);
  }
}

std::size_t Pool::trim(bool may_wait) {
  std::size_t bytes = 0;
  SetAside in_use(*this);
  while (may_wait || device_->is_idle()) {
    const auto freed = reclaim({0, SIZE_MAX}, {0, SIZE_MAX}, in_use);
    if (!freed) break;
    bytes += freed->pinned_bytes + freed->device_bytes;
  }
  return bytes;
}

Pool::SetAside::~SetAside() {
  const std::scoped_lock lock(pool.cache_mutex_);
  pool.cache_.merge(storage);
}

void Pool::GiveBack::operator()(Storage* storage) const noexcept {
  try {
    const std::scoped_lock lock(pool->cache_mutex_);
    pool->cache_.emplace(storage->memory_.rings->pinned_bytes, storage);
  } catch (const std::bad_alloc&) {
    return;  // Leaking is safe; freeing could wait for ever, or pull the ring from under a kernel.
  }
}

}  // namespace hoststream::detail

std::size_t hoststream::trim_cache() { return detail::Pool::trim_all(true); }
