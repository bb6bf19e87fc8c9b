#include "memory/pool.hpp"

#include <algorithm>
#include <atomic>
#include <hoststream/channel.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>
#include <map>

#include "system/process.hpp"

namespace hoststream::detail {
namespace {

constexpr std::size_t slab_bytes = std::size_t{256} << 10;
static_assert(sizeof(FeedWords) * max_feed_partitions <= slab_bytes);
/// An audit takes some 20 us. If its copies are held up, a new ring is the better way.
constexpr Seconds audit_patience = std::chrono::milliseconds(5);
constexpr int cpu_key = -1;

struct Registry {
  unsigned forks = fork_depth();
  Registry* parents = nullptr;  // Kept only so that leak checkers can reach it.
  std::mutex mutex;
  std::map<int, Pool*> current;
  std::list<Pool> all;
};

/// A forked child starts afresh: it has neither its parent's pinned pages nor its threads, which
/// may have held the locks.
Registry& registry() {
  static std::atomic<Registry*> latest{nullptr};
  Registry* found = latest.load();
  if (found != nullptr && found->forks == fork_depth()) return *found;
  auto fresh = std::make_unique<Registry>();
  fresh->parents = found;
  return latest.compare_exchange_strong(found, fresh.get()) ? *fresh.release() : *found;
}

}  // namespace

Pool& Pool::of(const Options& options) {
  const int key = options.backend == Backend::cpu ? cpu_key : choose_cuda_device(options);
  Registry& pools = registry();
  const std::scoped_lock lock(pools.mutex);
  if (const auto found = pools.current.find(key);
      found != pools.current.end() && !found->second->outlived_device()) {
    return *found->second;
  }
  Pool& pool = pools.all.emplace_back(key == cpu_key ? open_cpu_device() : open_cuda_device(key));
  pools.current[key] = &pool;
  return pool;
}

bool Pool::outlived_device() {
  const std::scoped_lock lock(slabs_mutex_);
  return !slabs_.empty() && !device_->still_pinned(slabs_.front().words.host());
}

Lot Pool::allot(const Footprint& needed) {
  const Cells cells = new_cells(needed);
  std::unique_ptr<RingMemory> memory = reclaim(needed);
  if (!memory) memory = std::make_unique<RingMemory>(*device_, needed);
  while (memory->queues.size() < needed.queues) memory->add_queue(*device_);
  return {cells, std::move(memory), device_->is_gpu()};
}

Cells Pool::new_cells(const Footprint& needed) {
  const std::scoped_lock lock(slabs_mutex_);
  if (slabs_.empty() || slabs_.back().cells_used + needed.cell_bytes > slab_bytes ||
      slabs_.back().words_used + needed.word_bytes > slab_bytes) {
    slabs_.emplace_back(*device_, slab_bytes);
  }
  Slab& slab = slabs_.back();
  const Cells cells{slab.words.host() + slab.words_used, slab.words.mapped() + slab.words_used,
                    slab.cells.data() + slab.cells_used};
  slab.words_used += needed.word_bytes;
  slab.cells_used += needed.cell_bytes;
  return cells;
}

std::unique_ptr<RingMemory> Pool::reclaim(const Footprint& needed) {
  Retired tried;
  std::unique_ptr<RingMemory> memory;
  try {
    while (!memory) {
      {
        const std::scoped_lock lock(retired_mutex_);
        const auto found = std::ranges::find_if(
            retired_, [&](const auto& tenant) { return tenant->memory().suits(needed); });
        if (found == retired_.end()) break;
        tried.splice(tried.end(), retired_, found);
      }
      if (tried.back()->at_rest(audit_patience)) {
        memory = tried.back()->give_up_memory();
        tried.pop_back();
      }
    }
  } catch (...) {
    put_back(tried);
    throw;
  }
  put_back(tried);
  return memory;
}

std::size_t Pool::trim() {
  Retired kept;
  Retired freed;
  {
    const std::scoped_lock lock(retired_mutex_);
    kept.swap(retired_);
  }
  std::size_t bytes = 0;
  try {
    for (auto next = kept.begin(); next != kept.end();) {
      const auto tenant = next++;
      if (!(*tenant)->at_rest(audit_patience)) continue;
      bytes += (*tenant)->memory().pinned_bytes + (*tenant)->memory().device_bytes;
      freed.splice(freed.end(), kept, tenant);
    }
  } catch (...) {
    put_back(kept);
    throw;
  }
  put_back(kept);
  return bytes;
}

void Pool::put_back(Retired& tenants) noexcept {
  const std::scoped_lock lock(retired_mutex_);
  retired_.splice(retired_.end(), tenants);
}

void Pool::Retire::operator()(Tenant* tenant) const noexcept {
  Retired one;
  try {
    one.emplace_back(tenant);
  } catch (const std::bad_alloc&) {
    return;  // Leaking is safe; freeing could wait for ever, or pull the ring from under a kernel.
  }
  pool->put_back(one);
}

}  // namespace hoststream::detail

std::size_t hoststream::trim_cache() {
  std::map<int, detail::Pool*> pools;
  {
    detail::Registry& registry = detail::registry();
    const std::scoped_lock lock(registry.mutex);
    pools = registry.current;
  }
  std::size_t bytes = 0;
  for (const auto& [key, pool] : pools) {
    if (!pool->outlived_device()) bytes += pool->trim();
  }
  return bytes;
}
