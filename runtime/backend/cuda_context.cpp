#include "backend/cuda_context.hpp"

#include <cuda.h>

#include <optional>

namespace hoststream::detail {
namespace {

/// `find_cuda_context` is the first to ask for these, so later callers get no exception.
struct Driver {
  static const Driver& get() {
    static const Driver driver;
    return driver;
  }

  int (*get_current)(void**) = driver_function<decltype(get_current)>("cuCtxGetCurrent");
  int (*set_current)(void*) = driver_function<decltype(set_current)>("cuCtxSetCurrent");
  int (*get_device)(int*) = driver_function<decltype(get_device)>("cuCtxGetDevice");
  int (*get_id)(void*, u64*) = driver_function<decltype(get_id)>("cuCtxGetId");
  /// Null before CUDA 12.4, which brought green contexts.
  int (*green_of)(cudaStream_t, void**) =
      reinterpret_cast<decltype(green_of)>(driver_symbol("cuStreamGetGreenCtx", 12040));
};

void* current_handle() {
  void* handle = nullptr;
  Driver::get().get_current(&handle);
  return handle;
}

/// Nothing if the thread has no context, or if that has been destroyed.
std::optional<CudaContext> current_context() {
  const Driver& driver = Driver::get();
  CudaContext found{0, current_handle(), 0};
  if (found.handle == nullptr || driver.get_device(&found.device) != CUDA_SUCCESS ||
      driver.get_id(found.handle, &found.id) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return found;
}

bool in_green_context() {
  const Driver& driver = Driver::get();
  void* green = nullptr;
  // Without a context the call would fail, which compute-sanitizer reports as the program's error.
  return driver.green_of != nullptr && current_handle() != nullptr &&
         driver.green_of(cudaStreamLegacy, &green) == CUDA_SUCCESS && green != nullptr;
}

}  // namespace

ContextScope::ContextScope(void* context) noexcept : context_(context), before_(current_handle()) {
  if (before_ != context_) Driver::get().set_current(context_);
  cudaThreadExchangeStreamCaptureMode(&mode_);
}

ContextScope::~ContextScope() {
  cudaThreadExchangeStreamCaptureMode(&mode_);
  if (before_ != context_) Driver::get().set_current(before_);
}

void stay_in_context(void* context) {
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  finished(static_cast<cudaError_t>(Driver::get().set_current(context)));
  finished(cudaThreadExchangeStreamCaptureMode(&mode));
}

CudaContext find_cuda_context(int device) {
  const std::optional<CudaContext> callers = current_context();
  if (callers && callers->device == device && !in_green_context()) return *callers;
  std::optional<CudaContext> primary;
  {
    const CallScope scope(device);
    check(cudaSetDevice(device), "cannot start the GPU");
    primary = current_context();
  }
  if (callers) Driver::get().set_current(callers->handle);
  if (!primary) throw Error(message("GPU ", device, " has no usable primary context"));
  return *primary;
}

bool is_active(const CudaContext& context) {
  u64 id = context.id;
  const int status = Driver::get().get_id(context.handle, &id);
  return status != CUDA_ERROR_CONTEXT_IS_DESTROYED && id == context.id;
}

void* context_for_launches(const CudaContext& home) {
  if (current_handle() == home.handle || !in_green_context()) return home.handle;
  const std::optional<CudaContext> green = current_context();
  return green && green->device == home.device ? green->handle : home.handle;
}

int usable_multiprocessors() {
#if CUDA_VERSION >= 12040
  using GetResource = CUresult (*)(void*, CUdevResource*, CUdevResourceType);
  if (in_green_context()) {
    const auto get = reinterpret_cast<GetResource>(driver_symbol("cuCtxGetDevResource", 12040));
    CUdevResource resource{};
    check(static_cast<cudaError_t>(get(current_handle(), &resource, CU_DEV_RESOURCE_TYPE_SM)),
          "cannot query the green context");
    return static_cast<int>(resource.sm.smCount);
  }
#endif
  int count = 0;
  check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, current_device()),
        "cannot query the GPU");
  return count;
}

}  // namespace hoststream::detail
