#include <algorithm>

#include "backend/cuda_context.hpp"
#include "tap/kernels.hpp"
#include "tap/launcher.hpp"

namespace hoststream::detail::tap {
namespace {

class CudaLauncher final : public Launcher {
 public:
  explicit CudaLauncher(int device) : context_(find_cuda_context(device)) {
    const ContextScope scope(context_for_launches(context_));
    for (const void* kernel : {small_buffer_kernel(), large_buffer_kernel()}) {
      cudaFuncAttributes attributes{};
      const cudaError_t status = cudaFuncGetAttributes(&attributes, kernel);
      if (status == cudaSuccess) continue;
      fail(status, "cannot load a tap's kernels",
           "If CMAKE_CUDA_ARCHITECTURES was set for the build, it must include this GPU.");
    }
  }

  bool launch(const Sending& sending, Stream stream) override {
    const ContextScope scope(context_for_launches(context_));
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess) cudaGetLastError();
    const bool captured = capture != cudaStreamCaptureStatusNone;
    if (sending.from.bytes != 0) require_readable(sending.from.data, captured);
    const bool small = sending.from.bytes <= largest_small_buffer;
    const dim3 blocks(small ? 1 : std::min(pieces_of(sending.from.bytes), most_pieces / 2));
    void* argument = const_cast<Sending*>(&sending);
    const cudaError_t status =
        cudaLaunchKernel(small ? small_buffer_kernel() : large_buffer_kernel(), blocks,
                         dim3(block_threads), &argument, 0, stream);
    if (status == cudaSuccess) return !captured;
    const std::string advice = "The stream must be on device " + std::to_string(context_.device) +
                               ", in the context in which the tap was made.";
    fail(status, "cannot send a buffer", status == cudaErrorInvalidResourceHandle ? advice : "");
  }

 private:
  /// A kernel that read such memory would fault, and take the whole context with it.
  void require_readable(const void* data, bool captured) const {
    cudaPointerAttributes found{};
    if (cudaPointerGetAttributes(&found, data) != cudaSuccess) cudaGetLastError();
    if (found.type == cudaMemoryTypeDevice && found.device != context_.device) {
      throw std::invalid_argument(message("the buffer is on device ", found.device,
                                          ", and the tap on device ", context_.device,
                                          ". Make a tap for each device."));
    }
    // What cudaMallocAsync gives during a capture has no memory behind it yet.
    if (found.type != cudaMemoryTypeUnregistered || captured) return;
    throw std::invalid_argument(
        message("the buffer is in ordinary host memory, or has been freed. A tap sends device, "
                "managed or pinned memory."));
  }

  CudaContext context_;
};

}  // namespace

std::unique_ptr<Launcher> make_cuda_launcher(int device) {
  return std::make_unique<CudaLauncher>(device);
}

}  // namespace hoststream::detail::tap
