// The rate at which a tap summarizes GPT-2's gradients, beside that of a copy within the device.
#include <hoststream/tap.hpp>
#include <numeric>

#include "gpu.cuh"

namespace bench {
namespace {

constexpr int repeats = 50;

__global__ void fill(float* values, std::size_t count) {
  for (std::size_t i = blockIdx.x * blockDim.x + threadIdx.x; i < count;
       i += gridDim.x * blockDim.x)
    values[i] = static_cast<float>(i * 2654435761U % 2001) * 1e-3F - 1;
}

struct Gradients {
  Gradients() {
    constexpr std::size_t width = 768;
    sizes = {50257 * width, 1024 * width};
    for (int layer = 0; layer < 12; ++layer) {
      sizes.insert(sizes.end(), {3 * width * width, 3 * width, width * width, 4 * width * width,
                                 4 * width, 4 * width * width});
      sizes.insert(sizes.end(), 6, width);
    }
    count = std::reduce(sizes.begin(), sizes.end());
    values = launcher.allocate<float>(count);
    fill<<<1024, 256, 0, stream>>>(values.get(), count);
  }

  /// `call` moves each element `times` times.
  template <class Call>
  [[nodiscard]] Figures rate_of(int times, Call call) const {
    call();
    check(cudaStreamSynchronize(stream));
    const double start = now();
    for (int i = 0; i < repeats; ++i) call();
    check(cudaStreamSynchronize(stream));
    return {{"gb_per_s", 1e-9 * times * repeats * count * sizeof(float) / (now() - start)}};
  }

  app::Launcher launcher{hoststream::Backend::cuda};
  cudaStream_t stream = launcher.streams().front();
  std::vector<std::size_t> sizes;
  std::size_t count = 0;
  std::shared_ptr<float[]> values;
};

}  // namespace

Figures device_copy_rate(const Setup& /*setup*/) {
  Gradients all;
  const auto copy = all.launcher.allocate<float>(all.count);
  return all.rate_of(2, [&] {
    check(cudaMemcpyAsync(copy.get(), all.values.get(), all.count * sizeof(float),
                          cudaMemcpyDeviceToDevice, all.stream));
  });
}

Figures summary_rate(const Setup& setup) {
  const Gradients all;
  std::vector<hoststream::Elements> arrays;
  arrays.reserve(all.sizes.size());
  const float* next = all.values.get();
  for (const std::size_t size : all.sizes)
    arrays.emplace_back(std::exchange(next, next + size), size);
  hoststream::Tap tap({.capacity_bytes = setup.capacity});
  tap.subscribe([&](const hoststream::Buffer& buffer) {
    for (std::size_t i = 0; i < all.sizes.size(); ++i) {
      const hoststream::Summary one = buffer.summary(i);
      if (one.count != all.sizes[i] || !(std::abs(one.rms - 0.58) < 0.1))
        throw std::runtime_error("a tap has delivered a wrong summary");
    }
  });
  Figures figures = all.rate_of(1, [&] { tap.summarize(all.stream, arrays); });
  if (tap.finish(all.stream).delivered != repeats + 1)
    throw std::runtime_error("a tap has lost a summary");
  return figures;
}

}  // namespace bench
