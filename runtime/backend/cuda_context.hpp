// Which CUDA context a call is made in. The runtime API works in whichever one is current.
#pragma once

#include "backend/cuda_calls.hpp"
#include "backend/device.hpp"

namespace hoststream::detail {

/// Makes a context current, and lets our calls through while any thread captures a graph.
class ContextScope : Immovable {
 public:
  /// `context` comes from `find_cuda_context` or `context_for_launches`.
  explicit ContextScope(void* context) noexcept;
  ~ContextScope();

 private:
  void* context_;
  void* before_;
  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeRelaxed;
};

/// Does for the rest of one of the library's own threads what a ContextScope does for a while.
void stay_in_context(void* context);

/// False once a reset of that context has begun. It must not have been destroyed.
bool is_active(const CudaContext& context);

/// The context in which the calling thread's launches and default streams belong: its green
/// context, if it has one on that device, and else `home`.
void* context_for_launches(const CudaContext& home);

}  // namespace hoststream::detail
