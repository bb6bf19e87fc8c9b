#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

struct Hit {
  unsigned long long start;
  int steps;
};

// Looks for long Collatz sequences until it is told to stop.
__global__ void search(hoststream::Writer<Hit> out) {
  unsigned long long start = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  for (; !out.stop_requested(); start += 1ULL * gridDim.x * blockDim.x) {
    int steps = 0;
    for (auto n = start; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
    if (steps > 700) out.push({start, steps});
  }
}

int main() try {
  hoststream::Channel<Hit> hits({.mode = hoststream::Mode::zerocopy});
  hits.subscribe([&](const Hit& hit) {  // Runs while the kernel does.
    std::printf("%llu takes %d steps\n", hit.start, hit.steps);
    if (hit.steps > 900) hits.request_stop();
  });
  search<<<128, 256>>>(hits.writer());
  hits.finish(0);  // Waits for stream 0, delivers the rest, and rethrows any failure.
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
