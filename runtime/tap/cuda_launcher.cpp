#include <algorithm>
#include <span>

#include "backend/cuda_context.hpp"
#include "tap/kernels.hpp"
#include "tap/launcher.hpp"

namespace hoststream::detail::tap {
namespace {

class CudaLauncher final : public Launcher {
 public:
  explicit CudaLauncher(int device) : context_(find_cuda_context(device)) {
    const ContextScope scope(context_for_launches(context_));
    for (const void* kernel :
         {small_buffer_kernel(), large_buffer_kernel(), tree_kernel(0), empty_kernel()}) {
      const cudaError_t status = load_kernel(kernel);
      if (status == cudaSuccess) continue;
      fail(status, "cannot load a tap's kernels",
           "The Toolkit of the build must support this GPU, and the driver that Toolkit.");
    }
    const void* const for_long_tables = tree_kernel(long_table_quads);
    takes_long_tables_ = for_long_tables != nullptr && load_kernel(for_long_tables) == cudaSuccess;
    if (for_long_tables != nullptr && !takes_long_tables_) cudaGetLastError();
    const cudaError_t status =
        cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, context_.device);
    if (status != cudaSuccess) fail(status, "cannot count the GPU's multiprocessors", "");
  }

  bool launch(const Sending& given, Stream stream) override {
    Sending sending = given;
    const ContextScope scope(context_for_launches(context_));
    const bool captured = is_capturing(stream);
    if (sending.from.bytes != 0) sending.from.data = on_device(sending.from.data, captured);
    const bool small = sending.from.bytes <= largest_small_buffer;
    start(small ? small_buffer_kernel() : large_buffer_kernel(),
          small ? 1 : std::min(pieces_of(sending.from.bytes), most_pieces / 2), block_threads,
          &sending, stream);
    return !captured;
  }

  bool launch(TreeSending& sending, Stream stream) override {
    const Tree& tree = sending.tree;
    if (tree.table_quads > short_table_quads && !takes_long_tables_) {
      throw std::length_error(message("more than ", short_table_quads / 2,
                                      " arrays in one send need a Toolkit and a driver for CUDA "
                                      "12.1 or later. Send them in groups."));
    }
    const ContextScope scope(context_for_launches(context_));
    const bool captured = is_capturing(stream);
    for (Leaf& leaf : std::span(reinterpret_cast<Leaf*>(sending.table), tree.leaves)) {
      if (leaf.data != nullptr) leaf.data = on_device(leaf.data, captured);
    }
    const u32 most_blocks = multiprocessors_ * tree_blocks_per_multiprocessor;
    start(tree_kernel(tree.table_quads), std::clamp(tree.pieces(), 1U, most_blocks), tree_threads,
          &sending, stream);
    return !captured;
  }

 private:
  static cudaError_t load_kernel(const void* kernel) {
    cudaFuncAttributes attributes{};
    return cudaFuncGetAttributes(&attributes, kernel);
  }

  static bool is_capturing(Stream stream) {
    cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
    if (cudaStreamIsCapturing(stream, &capture) != cudaSuccess) cudaGetLastError();
    return capture != cudaStreamCaptureStatusNone;
  }

  void start(const void* kernel, u32 blocks, u32 threads, void* argument, Stream stream) const {
    const cudaError_t status = cudaLaunchKernel(kernel, blocks, threads, &argument, 0, stream);
    if (status == cudaSuccess) return;
    const std::string advice = "The stream must be on device " + std::to_string(context_.device) +
                               ", in the context in which the tap was made.";
    fail(status, "cannot send a buffer", status == cudaErrorInvalidResourceHandle ? advice : "");
  }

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
  int multiprocessors_ = 0;
  bool takes_long_tables_ = false;
};

}  // namespace

std::unique_ptr<Launcher> make_cuda_launcher(int device) {
  return std::make_unique<CudaLauncher>(device);
}

void launch_nothing(Stream stream) {
  const cudaError_t status = cudaLaunchKernel(empty_kernel(), 1, 1, nullptr, 0, stream);
  if (status != cudaSuccess) fail(status, "cannot launch an empty kernel", "");
}

}  // namespace hoststream::detail::tap
