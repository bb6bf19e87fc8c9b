// How the library makes a CUDA call without disturbing the calling thread.
#pragma once

#include <cuda_runtime_api.h>

#include <hoststream/error.hpp>
#include <string>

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
  fail(status, "the GPU reported a fault",
       "A kernel in this process failed; compute-sanitizer can find where.");
}

/// Looks a driver function up through the runtime, so that nothing links to the driver.
template <class Function>
Function driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
  if (function == nullptr) throw Error(message("the NVIDIA driver lacks ", name, "; update it"));
  return reinterpret_cast<Function>(function);
}

/// Selects a device, and keeps our calls from breaking a graph capture on any thread.
class CallScope {
 public:
  explicit CallScope(int device) noexcept : device_(device), before_(device) {
    cudaThreadExchangeStreamCaptureMode(&mode_);
    cudaGetDevice(&before_);
    if (before_ != device_) cudaSetDevice(device_);
  }
  CallScope(const CallScope&) = delete;
  CallScope& operator=(const CallScope&) = delete;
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
