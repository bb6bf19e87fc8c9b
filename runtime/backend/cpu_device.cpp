// The CPU backend: all memory is host memory, and a copy is done when it returns.
#include <atomic>
#include <cstring>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/error.hpp>
#include <new>
#include <stdexcept>

#include "backend/device.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

class CpuQueue final : public CopyQueue {
 public:
  void copy(void* to, const void* from, std::size_t bytes) override {
    std::memcpy(to, from, bytes);
  }
  void copy_words(void* to, void* from, std::size_t bytes) override {
    for (std::size_t i = 0; i < bytes / sizeof(u64); ++i) {
      std::atomic_ref(static_cast<u64*>(to)[i]) =
          std::atomic_ref(static_cast<u64*>(from)[i]).load();
    }
  }
  std::uint64_t mark() override { return 0; }
  bool reached(std::uint64_t /*mark*/) override { return true; }
  bool idle() override { return true; }
};

class CpuReplay final : public Replay {
 public:
  CpuReplay(Anchor& anchor, const Launch& launch) : anchor_(anchor), launch_(launch) {}

  void start() override {
    std::atomic_ref(anchor_.signals) &= ~slice_bits;
    launch_(nullptr);
  }
  bool done() override { return true; }

 private:
  Anchor& anchor_;
  const Launch& launch_;
};

class CpuDevice final : public Device {
 public:
  [[nodiscard]] bool is_gpu() const override { return false; }
  [[nodiscard]] std::optional<int> numa_node() const override { return std::nullopt; }

  void* pin(void* host, std::size_t /*bytes*/) override { return host; }
  void* allocate(std::size_t bytes) override {
    void* memory = operator new(bytes, alignment, std::nothrow);
    if (memory == nullptr) {
      throw Error(message("cannot allocate ", size_text(bytes),
                          ". Lower capacity_bytes, or call trim_cache()."));
    }
    return memory;
  }
  void unpin(void* /*host*/) noexcept override {}
  void deallocate(void* memory) noexcept override { operator delete(memory, alignment); }
  bool still_pinned(void* /*host*/) override { return true; }
  bool is_idle() override { return true; }

  std::unique_ptr<CopyQueue> make_queue(Traffic /*traffic*/, u64* /*word*/,
                                        void* /*mapped_word*/) override {
    return std::make_unique<CpuQueue>();
  }
  std::unique_ptr<Marker> mark(Stream /*stream*/) override {
    throw std::logic_error(
        message("a channel on the CPU backend has no streams, and kernels cannot push to it. Join "
                "the producer threads and pass no stream, or use Backend::cuda."));
  }
  std::unique_ptr<Marker> mark_all() override { return mark(nullptr); }
  std::unique_ptr<Replay> record(Anchor& anchor, const Launch& launch) override {
    return std::make_unique<CpuReplay>(anchor, launch);
  }
  void probe() override {}

  void adopt_thread() override {}
  void check_health() override {}
  void check_launches() override {}

 private:
  static constexpr std::align_val_t alignment{anchor_alignment};
};

}  // namespace

std::unique_ptr<Device> open_cpu_device() { return std::make_unique<CpuDevice>(); }

}  // namespace hoststream::detail
