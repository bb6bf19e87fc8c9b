#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

__global__ void count(hoststream::Writer<unsigned> out) { out.push(threadIdx.x + 1); }

unsigned sum_of_launch(unsigned threads) {
  unsigned sum = 0;
  hoststream::Channel<unsigned> channel;
  channel.subscribe([&](unsigned value) { sum += value; });
  count<<<1, threads>>>(channel.writer());
  channel.finish(0);
  return sum;
}

int main() {
  int devices = 0;
  if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
    std::puts("no GPU");
    return 0;
  }
  if (sum_of_launch(100) != 5050) return 1;
  try {
    sum_of_launch(5000);  // Only a library that shares our CUDA runtime sees this launch fail.
    return 2;
  } catch (const hoststream::Error& error) {
    std::printf("sum 5050, and then %s\n", error.what());
  }
}
