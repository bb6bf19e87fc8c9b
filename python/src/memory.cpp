#include "memory.hpp"

#include <sys/mman.h>

#include <bit>
#include <cstring>

#include "system/process.hpp"

namespace hoststream::python {
namespace {

/// Below this size, malloc reuses memory by itself.
constexpr std::size_t least_kept_bytes = 64 << 10;
constexpr std::size_t most_spare_bytes = 256 << 20;

/// Freed blocks by their size, which is a power of two. The last to come is the first to go, since
/// it may still be in a cache.
class Spares {
 public:
  void* take(std::size_t size) {
    if (const std::scoped_lock lock(mutex_); !blocks_[size].empty()) {
      void* const block = blocks_[size].back();
      blocks_[size].pop_back();
      bytes_ -= size;
      return block;
    }
    void* const block = operator new(size, page);
    if (size >= 4 << 20) madvise(block, size, MADV_HUGEPAGE);
    return block;
  }
  void give(void* block, std::size_t size) {
    const std::scoped_lock lock(mutex_);
    if (bytes_ + size > most_spare_bytes) return operator delete(block, page);
    blocks_[size].push_back(block);
    bytes_ += size;
  }
  std::size_t trim() {
    const std::scoped_lock lock(mutex_);
    for (const auto& [size, blocks] : std::exchange(blocks_, {})) {
      for (void* const block : blocks) operator delete(block, page);
    }
    return std::exchange(bytes_, 0);
  }

 private:
  static constexpr std::align_val_t page{4096};

  std::mutex mutex_;
  std::map<std::size_t, std::vector<void*>> blocks_;
  std::size_t bytes_ = 0;
};

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const Memory& memory = *nb::inst_ptr<Memory>(self);
  return PyBuffer_FillInfo(view, self, const_cast<std::byte*>(memory.bytes.data()),
                           std::ssize(memory.bytes), memory.writable ? 0 : 1, flags);
}

}  // namespace

Memory Memory::fresh(std::size_t size) {
  std::shared_ptr<void> owner;
  if (size < least_kept_bytes) {
    owner.reset(operator new(size), [](void* block) { operator delete(block); });
  } else {
    const std::size_t whole = std::bit_ceil(size);
    owner.reset(detail::per_process<Spares>().take(whole),
                [whole](void* block) { detail::per_process<Spares>().give(block, whole); });
  }
  return {{static_cast<const std::byte*>(owner.get()), size}, std::move(owner), true};
}

Memory Memory::copy_of(std::span<const std::byte> bytes) {
  Memory made = fresh(bytes.size());
  std::memcpy(made.owner.get(), bytes.data(), bytes.size());
  return made;
}

std::size_t Memory::trim() { return detail::per_process<Spares>().trim(); }

nb::object Memory::array(nb::handle shape, nb::handle dtype) && {
  return imported<"numpy", "ndarray">()(shape, dtype, nb::cast(std::move(*this)));
}

Exported Exported::records(nb::handle given, nb::handle dtype) {
  if (given.type().is(imported<"numpy", "ndarray">()) && given.attr("dtype").equal(dtype))
    return Exported(imported<"numpy", "ascontiguousarray">()(given));
  return Exported(call(imported<"hoststream._converting", "contiguous_records">(), given, dtype));
}

void bind_memory(nb::module_& module) {
  static const PyType_Slot slots[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)},
                                      {0, nullptr}};
  const nb::class_<Memory> bound(module, "_Memory", nb::type_slots(slots));
}

}  // namespace hoststream::python
