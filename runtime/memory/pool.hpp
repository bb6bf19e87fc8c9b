// Freeing CUDA memory waits for every resident kernel, so a device's memory is kept and reused.
#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "memory/tenant.hpp"

namespace hoststream::detail {

/// One device, and all the memory that channels and feeds on it have used. Pools are never
/// destroyed.
class Pool {
 public:
  /// The pool of the device that `options` ask for.
  static Pool& of(const Options& options);

  explicit Pool(std::unique_ptr<Device> device) : device_(std::move(device)) {}

  struct Retire {
    Pool* pool;
    void operator()(Tenant* tenant) const noexcept;
  };
  /// Letting go of it makes no CUDA call and never blocks.
  template <class T>
  using Loan = std::unique_ptr<T, Retire>;

  [[nodiscard]] Device& device() const { return *device_; }
  template <class T, class AnyShape>
  Loan<T> lend(const AnyShape& shape) {
    return {new T(shape, allot(shape.footprint())), Retire{this}};
  }
  std::size_t trim();
  /// True if the application has reset the device since this pool was made.
  bool outlived_device();

 private:
  using Retired = std::list<std::unique_ptr<Tenant>>;

  struct Slab {
    Slab(Device& device, std::size_t bytes) : words(device, bytes), cells(device, bytes) {}
    PinnedBlock words;
    DeviceBlock cells;
    std::size_t words_used = 0;
    std::size_t cells_used = 0;
  };

  Lot allot(const Footprint& needed);
  Cells new_cells(const Footprint& needed);
  std::unique_ptr<RingMemory> reclaim(const Footprint& needed);
  void put_back(Retired& tenants) noexcept;

  std::unique_ptr<Device> device_;
  std::mutex slabs_mutex_;
  std::list<Slab> slabs_;
  std::mutex retired_mutex_;  // Never held across a CUDA call, since destructors take it.
  Retired retired_;
};

}  // namespace hoststream::detail
