// Logs a million lines from a kernel, to the file named by the argument if there is one. Where
// printf would overwrite its buffer, a full ring makes the kernel wait.
#include <cstdio>
#include <fstream>
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>
#include <string>
#include <vector>

struct Line {
  char text[48];
  unsigned size = 0;

  __device__ Line& operator<<(const char* words) {
    while (*words != '\0' && size < sizeof text) text[size++] = *words++;
    return *this;
  }
  __device__ Line& operator<<(unsigned number) {
    char digits[11] = {};
    char* first = digits + 10;
    do {
      *--first = static_cast<char>('0' + number % 10);
    } while ((number /= 10) != 0);
    return *this << first;
  }
};

__global__ void work(hoststream::Writer<hoststream::Message> log, unsigned steps) {
  for (unsigned step = 0; step < steps; ++step) {
    Line line;
    line << blockIdx.x * blockDim.x + threadIdx.x << ": step " << step << "\n";
    log.push({line.text, line.size});
  }
}

int main(int argc, char** argv) try {
  constexpr unsigned threads = 65'536;
  constexpr unsigned steps = 16;
  std::ofstream file;
  file.exceptions(std::ios::failbit | std::ios::badbit);
  file.open(argc > 1 ? argv[1] : "/dev/null");
  std::vector<unsigned> next_step(threads);
  unsigned in_order = 0;

  hoststream::Channel<hoststream::Message> log;
  log.subscribe([&](hoststream::Message message) {
    const std::string line(message.begin(), message.end());
    file << line;
    const auto thread = std::stoul(line);
    const unsigned step = next_step.at(thread)++;
    if (line == std::to_string(thread) + ": step " + std::to_string(step) + "\n") ++in_order;
  });
  work<<<threads / 256, 256>>>(log.writer(), steps);
  const hoststream::Stats stats = log.finish(0);
  file.close();

  std::printf("%u of %u lines arrived whole and in their thread's order\n", in_order,
              threads * steps);
  return in_order == threads * steps && stats.delivered == in_order ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
