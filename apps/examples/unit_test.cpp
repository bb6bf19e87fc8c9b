// Tests a kernel's body on the CPU backend, with no GPU and no CUDA Toolkit.
#include <algorithm>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>
#include <thread>
#include <vector>

// The code under test. A kernel calls it with its thread's index and the size of its grid.
HOSTSTREAM_HOST_DEVICE void find_peaks(hoststream::Writer<int> out, const float* samples, int count,
                                       int thread, int threads) {
  for (int i = 1 + thread; i + 1 < count; i += threads) {
    if (samples[i] > samples[i - 1] && samples[i] > samples[i + 1]) out.push(i);
  }
}

std::vector<int> peaks_of(const std::vector<float>& samples, int threads) {
  std::vector<int> peaks;
  hoststream::Channel<int> channel({.backend = hoststream::Backend::cpu});
  channel.subscribe([&](int index) { peaks.push_back(index); });

  std::vector<std::thread> grid;
  grid.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    grid.emplace_back(find_peaks, channel.writer(), samples.data(), samples.size(), thread,
                      threads);
  }
  for (std::thread& thread : grid) thread.join();
  channel.finish();  // With no stream: the producers have ended.

  std::sort(peaks.begin(), peaks.end());
  return peaks;
}

int main() try {
  // Neither an end nor a plateau is a peak.
  const std::vector<float> samples{9, 1, 4, 2, 5, 5, 0, 7, 3, 8, 6, 9};
  int passed = 0;
  for (const int threads : {1, 3, 16}) passed += peaks_of(samples, threads) == std::vector{2, 7, 9};
  std::printf("%d of 3 grids found the peaks\n", passed);
  return passed == 3 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
