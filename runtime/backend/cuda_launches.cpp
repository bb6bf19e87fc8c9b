#include "backend/cuda_launches.hpp"

#include <cstddef>

#include "backend/cuda_context.hpp"

namespace hoststream::detail {
namespace {

using OwnedGraph = std::unique_ptr<CUgraph_st, Destroy>;
using OwnedGraphExec = std::unique_ptr<CUgraphExec_st, Destroy>;

// The slice bits are the last byte of `signals`, and the votes follow it.
constexpr std::size_t slice_state_offset = offsetof(Anchor, signals) + sizeof(Word) - 1;
constexpr std::size_t slice_state_bytes = 1 + sizeof(Word);
static_assert(slice_bits >> 56 << 56 == slice_bits);
static_assert(offsetof(Anchor, grid_votes) == slice_state_offset + 1);

/// cudaMemset, torch.zeros and their like return before they are done. Without this, the first
/// slice could start on state that is not ready.
void follow_default_stream(cudaStream_t stream) {
  refuse_capture(cudaStreamLegacy, "a Resident cannot be made during a graph capture");
  const OwnedEvent so_far = make_event();
  finished(cudaEventRecord(so_far.get(), cudaStreamLegacy));
  finished(cudaStreamWaitEvent(stream, so_far.get()));
}

OwnedGraph capture(cudaStream_t stream, Anchor& anchor, const Launch& launch) {
  // In this mode `launch` may allocate and compile, and other threads' calls are not restricted.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed), "cannot capture a graph");
  cudaGraph_t made = nullptr;
  try {
    finished(cudaMemsetAsync(reinterpret_cast<Byte*>(&anchor) + slice_state_offset, 0,
                             slice_state_bytes, stream));
    launch(stream);
    check_last_launch();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &made) == cudaSuccess) cudaGraphDestroy(made);
    cudaGetLastError();
    throw;
  }
  if (const cudaError_t status = cudaStreamEndCapture(stream, &made); status != cudaSuccess) {
    fail(status, "a Resident's launch function could not be captured in a graph",
         "It may only put work on the stream that it is given, and must not wait for it.");
  }
  OwnedGraph graph(made);
  std::size_t nodes = 0;
  check(cudaGraphGetNodes(made, nullptr, &nodes), "cannot read a graph");
  if (nodes > 1) return graph;
  throw std::logic_error(
      message("a Resident's launch function put no kernel on the stream that it was given. Pass "
              "that stream to the launch, and check that the launch succeeds."));
}

class GraphReplay final : public Replay {
 public:
  GraphReplay(void* context, Anchor& anchor, const Launch& launch) : context_(context) {
    stream_ = make_stream();
    follow_default_stream(stream_.get());
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiateWithFlags(&made, capture(stream_.get(), anchor, launch).get(), 0),
          "a Resident's kernel cannot be launched");
    graph_.reset(made);
  }
  ~GraphReplay() override {
    const ContextScope scope(context_);
    graph_.reset();
    stream_.reset();
  }

  void start() override {
    const ContextScope scope(context_);
    check(cudaGraphLaunch(graph_.get(), stream_.get()), "a Resident's kernel cannot be launched");
  }
  bool done() override {
    const ContextScope scope(context_);
    return finished(cudaStreamQuery(stream_.get()));
  }

 private:
  void* context_;
  OwnedStream stream_;
  OwnedGraphExec graph_;
};

}  // namespace

bool comes_from_a_launch(cudaError_t status) {
  switch (status) {
    case cudaErrorInvalidValue:
    case cudaErrorInitializationError:
    case cudaErrorCudartUnloading:
    case cudaErrorInvalidConfiguration:
    case cudaErrorInsufficientDriver:
    case cudaErrorInvalidDeviceFunction:
    case cudaErrorNoDevice:
    case cudaErrorInvalidKernelImage:
    case cudaErrorDeviceUninitialized:
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorInvalidPtx:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorUnsupportedPtxVersion:
    case cudaErrorJitCompilationDisabled:
    case cudaErrorSharedObjectInitFailed:
    case cudaErrorInvalidResourceHandle:
    case cudaErrorSymbolNotFound:
    case cudaErrorLaunchOutOfResources:
    case cudaErrorLaunchTimeout:
    case cudaErrorLaunchIncompatibleTexturing:
    case cudaErrorLaunchFailure:
    case cudaErrorCooperativeLaunchTooLarge:
    case cudaErrorNotPermitted:
    case cudaErrorInvalidClusterSize:
      return true;
    default:
      return false;
  }
}

void check_last_launch() {
  if (const cudaError_t status = cudaPeekAtLastError(); comes_from_a_launch(status)) {
    fail(status, "a kernel launch or another CUDA call on this thread failed",
         "Its records never came. If you have handled it, clear it with cudaGetLastError().");
  }
}

std::unique_ptr<Replay> record_graph(const CudaContext& home, Anchor& anchor,
                                     const Launch& launch) {
  // A green context may be current on only one thread, so the replays are made from the home
  // context. The stream keeps them on the green one's multiprocessors.
  const ContextScope scope(context_for_launches(home));
  return std::make_unique<GraphReplay>(home.handle, anchor, launch);
}

}  // namespace hoststream::detail
