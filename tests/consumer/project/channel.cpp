#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

int main() {
  int sum = 0;
  hoststream::Channel<int> channel({.backend = hoststream::Backend::cpu});
  channel.subscribe([&](int value) { sum += value; });
  const auto out = channel.writer();
  for (int value = 1; value <= 100; ++value) out.push(value);
  channel.finish();
  std::printf("sum %d\n", sum);

  try {
    const hoststream::Channel<int> on_gpu;
    std::puts("the CUDA backend works");
  } catch (const hoststream::Error& error) {
    std::puts(error.what());
  }
}
