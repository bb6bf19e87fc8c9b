#include "memory/pool.hpp"

#include <algorithm>
#include <atomic>
#include <hoststream/channel.hpp>
#include <map>

#include "system/process.hpp"

namespace hoststream::detail {
namespace {

constexpr std::size_t slab_bytes = std::size_t{256} << 10;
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

/// A claim's add and its read of `signals` are issued together but are not ordered, since that
/// would cost every push a trip to L2. To slip past two audits, the add would have to trail the
/// read by the whole of one, while every other claim had settled.
bool at_rest(Storage& storage) {
  for (int audits = 0; audits < 2; ++audits) {
    const Audit audit = storage.seal(audit_patience);
    if (audit != Audit::quiet && audit != Audit::clean) return false;
  }
  return true;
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

Pool::Loan Pool::lend(const Shape& shape) {
  const Cells cells = new_cells(shape);
  std::unique_ptr<RingMemory> memory = reclaim(shape);
  if (!memory) memory = std::make_unique<RingMemory>(*device_, shape);
  while (memory->queues.size() < (shape.batch ? shape.partitions : 1)) {
    memory->add_queue(*device_);
  }
  return {new Storage(shape, device_->is_gpu(), cells, std::move(memory)), Retire{this}};
}

Cells Pool::new_cells(const Shape& shape) {
  const std::scoped_lock lock(slabs_mutex_);
  // The device's cells are the larger, so they run out first.
  if (slabs_.empty() || slabs_.back().cells_used + shape.cell_bytes() > slab_bytes) {
    slabs_.emplace_back(*device_, slab_bytes);
  }
  Slab& slab = slabs_.back();
  const Cells cells{slab.words.host() + slab.words_used, slab.words.mapped() + slab.words_used,
                    slab.cells.data() + slab.cells_used};
  slab.words_used += shape.word_bytes();
  slab.cells_used += shape.cell_bytes();
  return cells;
}

std::unique_ptr<RingMemory> Pool::reclaim(const Shape& shape) {
  Retired tried;
  std::unique_ptr<RingMemory> memory;
  try {
    while (!memory) {
      {
        const std::scoped_lock lock(retired_mutex_);
        const auto found = std::ranges::find_if(
            retired_, [&](const auto& storage) { return storage->memory().suits(shape); });
        if (found == retired_.end()) break;
        tried.splice(tried.end(), retired_, found);
      }
      if (at_rest(*tried.back())) {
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
      const auto storage = next++;
      if (!at_rest(**storage)) continue;
      bytes += (*storage)->memory().pinned_bytes + (*storage)->memory().device_bytes;
      freed.splice(freed.end(), kept, storage);
    }
  } catch (...) {
    put_back(kept);
    throw;
  }
  put_back(kept);
  return bytes;
}

void Pool::put_back(Retired& storages) noexcept {
  const std::scoped_lock lock(retired_mutex_);
  retired_.splice(retired_.end(), storages);
}

void Pool::Retire::operator()(Storage* storage) const noexcept {
  Retired one;
  try {
    one.emplace_back(storage);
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
