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
           "The Toolkit of the build must support this GPU, and the driver that Toolkit.");
    }
  }

  bool launch(const Sending& given, Stream stream) override {
    Sending sending = given;
    const ContextScope scope(context_for_launches(context_));
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess) cudaGetLastError();
    const bool captured = capture != cudaStreamCaptureStatusNone;
    if (sending.from.bytes != 0) sending.from.data = on_device(sending.from.data, captured);
    const bool small = sending.from.bytes <= largest_small_buffer;
    const dim3 blocks(small ? 1 : std::min(pieces_of(sending.from.bytes), most_pieces / 2));
    void* argument = &sending;
    const cudaError_t status =
        cudaLaunchKernel(small ? small_buffer_kernel() : large_buffer_kernel(), blocks,
                         dim3(block_threads), &argument, 0, stream);
    if (status == cudaSuccess) return !captured;
    const std::string advice = "The stream must be on device " + std::to_string(context_.device) +
                               ", in the context in which the tap was made.";
    fail(status, "cannot send a buffer", status == cudaErrorInvalidResourceHandle ? advice : "");
  }

 private:
  /// The address at which kernels read the memory, which differs for registered host memory on some
  /// systems. It throws for memory on which they would fault, and take the whole context with them.
  const Byte* on_device(const Byte* data, bool captured) const {
    cudaPointerAttributes found{};
    if (cudaPointerGetAttributes(&found, data) != cudaSuccess) cudaGetLastError();
    if (found.type == cudaMemoryTypeDevice && found.device != context_.device) {
      throw std::invalid_argument(message("the buffer is on device ", found.device,
                                          ", and the tap on device ", context_.device,
                                          ". Make a tap for each device."));
    }
    if (found.type == cudaMemoryTypeHost && found.devicePointer != nullptr)
      return static_cast<const Byte*>(found.devicePointer);
    if (found.type == cudaMemoryTypeDevice || found.type == cudaMemoryTypeManaged) return data;
    // What cudaMallocAsync gives during a capture has no memory behind it yet.
    if (found.type == cudaMemoryTypeUnregistered && captured) return data;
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
