// All that the runtime asks of a backend. Every call may block, and throws Error when it fails.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/streams.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/options.hpp>
#include <memory>
#include <optional>
#include <string>

#include "system/interface.hpp"

namespace hoststream::detail {

/// A point in a user's stream. Destroying one never blocks.
class Marker : public Interface {
 public:
  virtual bool reached() = 0;
};

/// Copies between pinned and device memory that run in order, beside running kernels. One thread
/// at a time uses a queue.
class CopyQueue : public Interface {
 public:
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  /// The same for 64-bit words that producers may be using.
  virtual void copy_words(void* to, void* from, std::size_t bytes) = 0;
  /// Returns a number that stands for all copies so far.
  virtual std::uint64_t mark() = 0;
  virtual bool reached(std::uint64_t mark) = 0;
  /// True if the last mark has been reached.
  virtual bool idle() = 0;
};

/// A user's launches, which can run again and again. One thread at a time uses it.
class Replay : public Interface {
 public:
  /// Clears the anchor's slice bits and grid votes, and then runs the launches. On the CPU backend
  /// this calls the user's function, and returns when the slice is over.
  virtual void start() = 0;
  /// True once all that was started has ended.
  virtual bool done() = 0;
};

/// What a queue copies. Small copies of control words never wait behind records.
enum class Traffic : std::uint8_t { control, records };

class Device : public Interface {
 public:
  [[nodiscard]] virtual bool is_gpu() const = 0;
  [[nodiscard]] virtual std::optional<int> numa_node() const = 0;

  /// Makes host memory reachable by producers, and returns their address for it.
  virtual void* pin(void* host, std::size_t bytes) = 0;
  virtual void* allocate(std::size_t bytes) = 0;
  /// These two wait for every running kernel.
  virtual void unpin(void* host) noexcept = 0;
  virtual void deallocate(void* memory) noexcept = 0;
  /// False once the application has reset the device or destroyed the context, which frees all
  /// that was made on it. No other member may be called then.
  virtual bool still_pinned(void* host) = 0;

  /// True if it is known that no kernel is running, so that freeing would not wait.
  virtual bool is_idle() = 0;

  /// The queue gets a zeroed, pinned word to keep its progress in. This never waits for a kernel.
  virtual std::unique_ptr<CopyQueue> make_queue(Traffic traffic, u64* word, void* mapped_word) = 0;
  /// Throws std::logic_error for a stream that cannot be waited for.
  virtual std::unique_ptr<Marker> mark(Stream stream) = 0;
  /// Marks all the work that is queued, which ruins a graph capture. A driver older than CUDA 12.5
  /// can mark only that of the streams which synchronize with the default stream.
  virtual std::unique_ptr<Marker> mark_all() = 0;

  /// With CUDA, this calls `launch` now, and keeps what it puts on its stream. `launch` must
  /// outlive the result's last `start`.
  virtual std::unique_ptr<Replay> record(Anchor& anchor, const Launch& launch) = 0;
  /// Makes a call that does nothing, but is held up for as long as another thread's call waits for
  /// a kernel.
  virtual void probe() = 0;

  /// Readies one of the library's own threads for the calls above and below.
  virtual void adopt_thread() = 0;
  /// Throws if a kernel has faulted.
  virtual void check_health() = 0;
  /// Throws if a launch by the calling thread has failed and nobody has looked.
  virtual void check_launches() = 0;
};

/// The CUDA context in which the library makes memory and streams.
struct CudaContext {
  int device;
  void* handle;
  u64 id;  ///< Unlike the handle, it is never reused.
};

std::unique_ptr<Device> open_cpu_device();
std::unique_ptr<Device> open_cuda_device(const CudaContext& context);

/// The calling thread's context if that is on this device, and else the device's primary context.
/// A green context shares the memory of the primary one, so that stands for it.
CudaContext find_cuda_context(int device);

/// The index of a CUDA device, by default the calling thread's. Throws if it cannot be used.
int find_cuda_device(std::optional<int> wanted);

/// Such as "under Nsight Compute", if a launch returns only when its kernel has ended; else empty.
std::string why_launches_block();

}  // namespace hoststream::detail
