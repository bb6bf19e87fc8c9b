// The CUDA backend. It has no device code: the protocol is compiled into the user's kernels.
#include <cuda.h>

#include <array>
#include <atomic>
#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/device.hpp>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "backend/cuda_context.hpp"
#include "backend/cuda_launches.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {
namespace {

constexpr const char* during_capture =
    "cannot wait for a stream during its graph capture. Capture only the launches; "
    "call drain, close or finish after cudaGraphLaunch.";

/// The stream writes each mark to a pinned word, so that waiting for a copy takes no CUDA call.
/// Asking cudaEventQuery between runs would take a large share of a poller's time.
class CudaQueue final : public CopyQueue {
 public:
  CudaQueue(void* context, cudaStream_t shared, u64* word, void* mapped_word)
      : context_(context), stream_(shared), word_(word), mapped_word_(mapped_word) {}

  void copy(void* to, const void* from, std::size_t bytes) override {
    const ContextScope scope(context_);
    finished(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_));
  }
  void copy_words(void* to, void* from, std::size_t bytes) override { copy(to, from, bytes); }

  std::uint64_t mark() override {
    using WriteValue = int (*)(cudaStream_t, void*, u64, unsigned);
    static const auto write_value = driver_function<WriteValue>("cuStreamWriteValue64");
    const ContextScope scope(context_);
    // By default the write follows a system-wide fence. Both APIs number their errors alike.
    const auto status = static_cast<cudaError_t>(write_value(stream_, mapped_word_, ++marks_, 0));
    if (status == cudaErrorNotSupported) {
      fail(status, "this GPU or driver has no 64-bit stream memory operations");
    }
    finished(status);
    since_progress_.restart();
    return marks_;
  }

  bool reached(std::uint64_t mark) override {
    if (load<Scope::system, Order::acquire>(*word_) >= mark) return true;
    if (since_progress_.elapsed() < std::chrono::milliseconds(1)) return false;
    since_progress_.restart();
    const ContextScope scope(context_);
    return finished(cudaStreamQuery(stream_));  // After a fault, the word never comes.
  }
  bool idle() override { return reached(marks_); }

 private:
  void* context_;
  cudaStream_t stream_;
  u64* word_;
  void* mapped_word_;
  u64 marks_ = 0;
  Stopwatch since_progress_;
};

/// Destroying an event can block behind another thread's cudaFree, so they are kept.
class SpareEvents {
 public:
  OwnedEvent take() {
    std::unique_lock lock(mutex_);
    if (spare_.empty()) {
      spare_.reserve(++made_);
      lock.unlock();
      return make_event();
    }
    OwnedEvent event = std::move(spare_.back());
    spare_.pop_back();
    return event;
  }
  void give(OwnedEvent event) noexcept {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(event));
  }

 private:
  std::mutex mutex_;
  std::vector<OwnedEvent> spare_;
  std::size_t made_ = 0;
};

class CudaMarker final : public Marker {
 public:
  CudaMarker(void* context, SpareEvents& spare) : context_(context), spare_(spare) {
    const ContextScope scope(context_);
    event_ = spare.take();
  }
  ~CudaMarker() override { spare_.give(std::move(event_)); }

  cudaError_t record(Stream stream) { return cudaEventRecord(event_.get(), stream); }
  /// Returns false if the driver cannot: only since CUDA 12.5 can an event stand for a whole
  /// context.
  bool record_all() {
    using RecordAll = int (*)(void*, cudaEvent_t);
    static const auto call = reinterpret_cast<RecordAll>(driver_symbol("cuCtxRecordEvent", 12050));
    if (call == nullptr) return false;
    const ContextScope scope(context_);
    const auto status = static_cast<cudaError_t>(call(context_, event_.get()));
    if (status == cudaErrorStreamCaptureUnsupported)
      throw std::logic_error(message(during_capture));
    return status != cudaErrorNotSupported && finished(status);
  }
  bool reached() override {
    const ContextScope scope(context_);
    return finished(cudaEventQuery(event_.get()));
  }

 private:
  void* context_;
  SpareEvents& spare_;
  OwnedEvent event_;
};

class CudaDevice final : public Device {
 public:
  explicit CudaDevice(const CudaContext& context)
      : context_(context), numa_node_(describe_device(context.device).numa_node) {
    const ContextScope scope(context_.handle);
    probe_event_ = make_event();
    idle_stream_ = make_stream();
    control_stream_ = make_stream();
    for (OwnedStream& stream : record_streams_) stream = make_stream();
  }

  [[nodiscard]] bool is_gpu() const override { return true; }
  [[nodiscard]] std::optional<int> numa_node() const override { return numa_node_; }

  void* pin(void* host, std::size_t bytes) override {
    const ContextScope scope(context_.handle);
    const cudaError_t status =
        cudaHostRegister(host, bytes, cudaHostRegisterMapped | cudaHostRegisterPortable);
    if (status != cudaSuccess) {
      fail(status, "cannot pin " + size_text(bytes) + " of host memory",
           "Lower capacity_bytes, partitions or slots, call trim_cache(), or raise "
           "`ulimit -l`.");
    }
    void* none = nullptr;
    first_pinned_.compare_exchange_strong(none, host);
    void* mapped = nullptr;
    check(cudaHostGetDevicePointer(&mapped, host, 0), "cannot map pinned memory");
    return mapped;
  }
  void* allocate(std::size_t bytes) override {
    const ContextScope scope(context_.handle);
    void* memory = nullptr;
    if (const cudaError_t status = cudaMalloc(&memory, bytes); status != cudaSuccess) {
      fail(status, "cannot allocate " + size_text(bytes) + " of device memory",
           "Lower capacity_bytes or partitions, or call trim_cache().");
    }
    return memory;
  }
  void unpin(void* host) noexcept override {
    const ContextScope scope(context_.handle);
    if (cudaHostUnregister(host) != cudaSuccess) cudaGetLastError();
  }
  void deallocate(void* memory) noexcept override {
    const ContextScope scope(context_.handle);
    if (cudaFree(memory) != cudaSuccess) cudaGetLastError();
  }
  bool still_pinned(void* host) override {
    // Our context may be gone, and this query needs none.
    static const auto query =
        driver_function<decltype(&cuPointerGetAttributes)>("cuPointerGetAttributes");
    CUpointer_attribute wanted = CU_POINTER_ATTRIBUTE_MEMORY_TYPE;
    unsigned type = 0;
    void* answer = &type;
    return query(1, &wanted, &answer, reinterpret_cast<CUdeviceptr>(host)) == CUDA_SUCCESS &&
           type == CU_MEMORYTYPE_HOST;
  }
  bool is_idle() override {
    CudaMarker all_work(context_.handle, spare_events_);
    try {
      if (!all_work.record_all()) return false;
    } catch (const std::exception&) {
      return false;
    }
    const Stopwatch waited;
    for (Waiter waiter; !all_work.reached(); waiter.pause()) {
      if (waited.elapsed() > std::chrono::milliseconds(50)) return false;
    }
    return true;
  }

  std::unique_ptr<CopyQueue> make_queue(Traffic traffic, u64* word, void* mapped_word) override {
    const OwnedStream& stream = traffic == Traffic::control
                                    ? control_stream_
                                    : record_streams_[record_queues_++ % record_streams_.size()];
    return std::make_unique<CudaQueue>(context_.handle, stream.get(), word, mapped_word);
  }

  std::unique_ptr<Marker> mark(Stream stream) override {
    refuse_after_reset();
    auto marker = std::make_unique<CudaMarker>(context_.handle, spare_events_);
    const ContextScope scope(context_for_launches(context_));
    refuse_capture(stream, during_capture);
    const cudaError_t status = marker->record(stream);
    if (status == cudaErrorInvalidResourceHandle || status == cudaErrorContextIsDestroyed) {
      cudaGetLastError();
      throw std::logic_error(message("a stream was destroyed, or is not on device ",
                                     context_.device,
                                     " in the context in which the channel or feed was made"));
    }
    finished(status);
    return marker;
  }

  std::unique_ptr<Marker> mark_all() override {
    refuse_after_reset();
    auto marker = std::make_unique<CudaMarker>(context_.handle, spare_events_);
    return marker->record_all() ? std::move(marker) : mark(cudaStreamLegacy);
  }

  std::unique_ptr<Replay> record(Anchor& anchor, const Launch& launch) override {
    return record_graph(context_, anchor, launch);
  }
  void probe() override {
    refuse_after_reset();
    const ContextScope scope(context_.handle);
    if (finished(cudaEventQuery(probe_event_.get()))) {
      finished(cudaEventRecord(probe_event_.get(), idle_stream_.get()));
    } else {
      // The stream shares a hardware queue with a kernel, and events must not pile up there.
      // Destroying an event is held up too.
      make_event().reset();
    }
  }

  void adopt_thread() override { stay_in_context(context_.handle); }
  void check_health() override {
    refuse_after_reset();
    // During a reset, the runtime's call would start the context anew, and then follow a stale
    // handle.
    static const auto query = driver_function<int (*)(cudaStream_t)>("cuStreamQuery");
    const ContextScope scope(context_.handle);
    finished(static_cast<cudaError_t>(query(idle_stream_.get())));
  }
  void check_launches() override {
    if (!comes_from_a_launch(cudaPeekAtLastError())) return;
    check_health();  // A fault leaves such an error too, and has better advice.
    check_last_launch();
  }

 private:
  /// Our streams and events are gone then, and a call with one of them can crash.
  void refuse_after_reset() {
    void* const witness = first_pinned_;
    // A reset unpins memory only after it has destroyed the streams.
    if ((witness != nullptr && !still_pinned(witness)) || !is_active(context_))
      finished(cudaErrorContextIsDestroyed);
  }

  CudaContext context_;
  std::atomic<void*> first_pinned_{nullptr};  // It is control memory, which is never freed.
  std::optional<int> numa_node_;
  // Making a stream can wait for every running kernel, so all queues share a few that are made
  // early.
  OwnedStream idle_stream_;  // It gets no work but the probe, so only a fault can fail a query.
  OwnedStream control_stream_;
  std::array<OwnedStream, 4> record_streams_;
  std::atomic<std::size_t> record_queues_{0};
  SpareEvents spare_events_;
  OwnedEvent probe_event_;
};

}  // namespace

std::unique_ptr<Device> open_cuda_device(const CudaContext& context) {
  return std::make_unique<CudaDevice>(context);
}

}  // namespace hoststream::detail
