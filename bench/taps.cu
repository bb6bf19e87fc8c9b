// What a tap adds to a replayed graph, beside a copy node, and the rate at which it sustains.
#include <deque>
#include <hoststream/tap.hpp>

#include "gpu.cuh"

namespace bench {
namespace {

constexpr int layers = 24;

/// Stands for a model's layer: it fills its output, and takes at least `nanoseconds`.
__global__ void layer(uint4* out, u32 quads, u64 nanoseconds) {
  const u64 end = hoststream::detail::steady_clock() + nanoseconds;
  for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < quads; i += gridDim.x * blockDim.x) {
    out[i] = {i, 1, 2, 3};
  }
  while (hoststream::detail::steady_clock() < end) {
  }
}

/// A tensor that layers write, and their stream.
struct Model {
  explicit Model(std::size_t size) : bytes(size), tensor(launcher.allocate<uint4>(quads())) {}

  [[nodiscard]] u32 quads() const { return bytes / sizeof(uint4); }
  /// A layer lasts twice as long as the link needs for its output, so that no ring fills.
  void run_layer() const {
    layer<<<512, 256, 0, stream>>>(tensor.get(), quads(), std::max<u64>(20'000, bytes / 25));
  }

  /// The median time of a layer and of what follows it, in a replayed graph.
  template <class After>
  [[nodiscard]] double layer_seconds(After after) const {
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t runnable = nullptr;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    for (int i = 0; i < layers; ++i) {
      run_layer();
      after();
    }
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&runnable, graph));
    std::vector<double> seconds(bytes > MiB ? 3 : 21);
    for (double& one : seconds) {
      const double start = now();
      check(cudaGraphLaunch(runnable, stream));
      check(cudaStreamSynchronize(stream));
      one = (now() - start) / layers;
    }
    check(cudaGraphExecDestroy(runnable));
    check(cudaGraphDestroy(graph));
    return quantile(seconds, 0.5);
  }

  template <class After>
  [[nodiscard]] Figures added_by(After after) const {
    return {{"added_us", (layer_seconds(after) - layer_seconds([] {})) * 1e6}};
  }

  app::Launcher launcher{hoststream::Backend::cuda};
  cudaStream_t stream = launcher.streams().front();
  std::size_t bytes;
  std::shared_ptr<uint4[]> tensor;
};

/// A tap whose consumer reads only the end of each buffer.
hoststream::Tap taking_tap(const Model& model, const Setup& setup) {
  hoststream::Tap tap({.capacity_bytes = setup.capacity});
  tap.subscribe([quads = model.quads()](const hoststream::Buffer& buffer) {
    const auto* data = reinterpret_cast<const uint4*>(buffer.bytes().data());
    if (buffer.bytes().size() != quads * sizeof(uint4) || data[quads - 1].x != quads - 1) {
      throw std::runtime_error("a tap has delivered a wrong buffer");
    }
  });
  return tap;
}

}  // namespace

Figures copy_node_cost(const Setup& setup) {
  const Model model(setup.bytes);
  const auto on_host = pinned<char>(setup.bytes);
  return model.added_by([&] {
    check(cudaMemcpyAsync(on_host.get(), model.tensor.get(), setup.bytes, cudaMemcpyDeviceToHost,
                          model.stream));
  });
}

Figures tap_cost(const Setup& setup) {
  const Model model(setup.bytes);
  hoststream::Tap tap = taking_tap(model, setup);
  Figures figures =
      model.added_by([&] { tap.send(model.stream, model.tensor.get(), setup.bytes); });
  if (tap.finish(model.stream).delivered == 0)
    throw std::runtime_error("a tap has delivered nothing");
  return figures;
}

Figures tap_rate(const Setup& setup) {
  const std::size_t buffers = 2048 * MiB / setup.bytes;
  const Model model(setup.bytes);
  hoststream::Tap tap = taking_tap(model, setup);
  model.run_layer();
  tap.send(model.stream, model.tensor.get(), setup.bytes);
  tap.drain(model.stream);

  std::deque<app::Launcher> senders;
  std::vector<cudaStream_t> streams(setup.streams);
  for (cudaStream_t& stream : streams)
    stream = senders.emplace_back(hoststream::Backend::cuda).streams().front();

  const double start = now();
  const double cpu_at_start = cpu_seconds();
  for (std::size_t i = 0; i < buffers; ++i)
    tap.send(streams[i % streams.size()], model.tensor.get(), setup.bytes);
  tap.drain(streams);
  const double seconds = now() - start;
  const double cores = (cpu_seconds() - cpu_at_start) / seconds;
  if (tap.finish(model.stream).delivered != buffers + 1)
    throw std::runtime_error("a tap has lost a buffer");
  return {{"gb_per_s", static_cast<double>(buffers * setup.bytes) / seconds / 1e9},
          {"host_cores", cores}};
}

}  // namespace bench
