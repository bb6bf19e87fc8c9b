// Freeing CUDA memory waits for every resident kernel, so a device's memory is kept and reused.
#pragma once

#include <hoststream/error.hpp>
#include <map>
#include <memory>
#include <mutex>

#include "memory/controls.hpp"

namespace hoststream::detail {

/// One CUDA context or the CPU backend, and all the memory that has been used there. Pools are
/// never destroyed.
class Pool {
 public:
  /// The pool of the calling thread's context on the CUDA device with this index: see
  /// `find_cuda_context`. With no index, it is that of the CPU backend.
  static Pool& of(std::optional<int> cuda_device);
  /// Frees the rings that all pools have cached, and returns their bytes. Without `may_wait`, it
  /// leaves out each device on which a kernel is running.
  static std::size_t trim_all(bool may_wait);

  /// Calls `allocate`. If that fails, it frees what it can of the caches and tries once more.
  template <class Allocate>
  static auto making_room(Allocate allocate) {
    try {
      return allocate();
    } catch (const Error&) {
      if (trim_all(false) == 0) throw;
    }
    return allocate();
  }

  explicit Pool(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  struct GiveBack {
    Pool* pool;
    void operator()(Storage* storage) const noexcept;
  };
  /// Letting go of it makes no CUDA call and never blocks.
  template <class T>
  using Loan = std::unique_ptr<T, GiveBack>;

  [[nodiscard]] Device& device() const { return *device_; }
  /// True after a reset of the device. No CUDA call may be made for this pool then.
  [[nodiscard]] bool outlived_device() { return controls_.outlived_device(); }
  template <class T, class Config>
  Loan<T> lend(const Config& config) {
    return {new T(config, making_room([&] { return allocate(config.footprint()); })), {this}};
  }

 private:
  /// Storage that has been given back, by the size of its pinned block.
  using Cache = std::multimap<std::size_t, std::unique_ptr<Storage>>;

  /// Storage that a thread has taken from the cache to audit it. What it leaves goes back.
  struct SetAside : Immovable {
    explicit SetAside(Pool& from) : pool(from) {}
    ~SetAside();
    Pool& pool;
    Cache storage;
  };

  struct Range {
    std::size_t least;
    std::size_t most;
  };

  Allocation allocate(const Footprint& needed);
  std::unique_ptr<RingMemory> find_rings(const Footprint& needed);
  /// Finds cached rings of such sizes that no kernel can touch any more.
  std::unique_ptr<RingMemory> reclaim(Range pinned, Range on_device, SetAside& in_use);
  std::size_t trim(bool may_wait);

  std::unique_ptr<Device> device_;
  Controls controls_{*device_};
  std::mutex cache_mutex_;  // Never held across a CUDA call, since destructors take it.
  Cache cache_;
};

}  // namespace hoststream::detail
