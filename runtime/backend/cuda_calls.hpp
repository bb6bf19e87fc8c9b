// How the library makes a CUDA call, and leaves the calling thread's settings as they were.
#pragma once

#include <cuda_runtime_api.h>

#include <hoststream/device.hpp>
#include <hoststream/error.hpp>
#include <memory>
#include <stdexcept>
#include <string>

#include "system/interface.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

inline std::string error_text(cudaError_t status) {
  return std::string(cudaGetErrorName(status)) + " (" + cudaGetErrorString(status) + ")";
}

/// Throws "hoststream: <what>: <error>. <advice>", and leaves the thread's last error clear.
[[noreturn]] inline void fail(cudaError_t status, const std::string& what,
                              const std::string& advice = "") {
  cudaGetLastError();
  throw Error(message(what, ": ", error_text(status), ".", advice.empty() ? "" : " ", advice),
              status);
}

inline void check(cudaError_t status, const char* what) {
  if (status != cudaSuccess) fail(status, what);
}

/// The result of a stream or event query.
inline bool finished(cudaError_t status) {
  if (status == cudaSuccess || status == cudaErrorNotReady) return status == cudaSuccess;
  if (status == cudaErrorContextIsDestroyed || status == cudaErrorDeviceUninitialized) {
    fail(status, "the device was reset, or its context destroyed",
         "Finish every channel, feed, tap and log before cudaDeviceReset.");
  }
  fail(status, "the GPU reported a fault",
       "A kernel in this process failed; compute-sanitizer can find where.");
}

struct Destroy {
  void operator()(cudaEvent_t event) const noexcept { cudaEventDestroy(event); }
  void operator()(cudaStream_t stream) const noexcept { cudaStreamDestroy(stream); }
  void operator()(cudaGraph_t graph) const noexcept { cudaGraphDestroy(graph); }
  void operator()(cudaGraphExec_t graph) const noexcept { cudaGraphExecDestroy(graph); }
};
using OwnedEvent = std::unique_ptr<CUevent_st, Destroy>;
using OwnedStream = std::unique_ptr<CUstream_st, Destroy>;

inline OwnedEvent make_event() {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, cudaEventDisableTiming), "cannot create an event");
  return OwnedEvent(event);
}

inline OwnedStream make_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "cannot create a stream");
  return OwnedStream(stream);
}

/// Throws std::logic_error if `stream` is being captured. Other trouble is left to the next call.
inline void refuse_capture(cudaStream_t stream, const char* why) {
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  const cudaError_t status = cudaStreamIsCapturing(stream, &capture);
  if (status != cudaErrorStreamCaptureImplicit && capture == cudaStreamCaptureStatusNone) return;
  cudaGetLastError();
  throw std::logic_error(message(why));
}

/// The calling thread's device. If there is none, it throws the Error that says why.
inline int current_device() {
  int device = 0;
  return cudaGetDevice(&device) == cudaSuccess ? device : describe_device().index;
}

/// Looks a driver function up through the runtime, so that nothing links to the driver. It gives
/// the function as CUDA `version` has it, or null.
inline void* driver_symbol(const char* name, [[maybe_unused]] unsigned version) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  const auto status = cudaGetDriverEntryPointByVersion(name, &function, version, cudaEnableDefault);
#else
  const auto status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  if (status != cudaSuccess) cudaGetLastError();
  return function;
}

/// A driver function that every CUDA 12 has.
template <class Function>
Function driver_function(const char* name) {
  void* function = driver_symbol(name, 12000);
  if (function == nullptr) throw Error(message("the NVIDIA driver lacks ", name, "; update it"));
  return reinterpret_cast<Function>(function);
}

/// Selects a device, and lets our calls through while any thread captures a graph.
class CallScope : Immovable {
 public:
  explicit CallScope(int device) noexcept : device_(device), before_(device) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    cudaGetDevice(&before_);
    if (before_ != device_) cudaSetDevice(device_);
  }
  ~CallScope() {
    if (before_ != device_) cudaSetDevice(before_);
    cudaThreadExchangeStreamCaptureMode(&mode_);
  }

 private:
  int device_;
  int before_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

}  // namespace hoststream::detail
