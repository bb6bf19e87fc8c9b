// Shows the progress of a search that would take months, and stops it at the answer.
#include <cstdint>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/launch.cuh>
#include <hoststream/writer.cuh>

struct Report {
  std::uint64_t key;
  bool matches;  // Otherwise the search has only got this far.
};

HOSTSTREAM_HOST_DEVICE std::uint64_t hash(std::uint64_t key) {
  for (int round = 0; round < 2; ++round) key = (key ^ (key >> 32)) * 0x9e3779b97f4a7c15;
  return key;
}

__global__ void search(hoststream::Writer<Report> out, std::uint64_t wanted) {
  std::uint64_t key = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  for (; !out.stop_requested(); key += 1ULL * gridDim.x * blockDim.x) {
    const bool matches = hash(key) == wanted;
    if (matches || key % (1ULL << 33) == 0) out.push({key, matches});
  }
}

int main() try {
  constexpr std::uint64_t secret = 50'000'000'000;
  std::uint64_t found = 0;
  int milestones = 0;

  hoststream::Channel<Report> reports;
  reports.subscribe([&](const Report& report) {
    if (report.matches) {
      found = report.key;
      reports.request_stop();
    } else {
      ++milestones;
      std::printf("at key %.1e\n", static_cast<double>(report.key));
    }
  });
  // No block ends by itself, so one that had to wait for room would never try its keys.
  const int blocks = hoststream::resident_blocks(search, 256, {.blocks_per_multiprocessor = 4});
  search<<<blocks, 256>>>(reports.writer(), hash(secret));
  reports.finish(0);

  std::printf("found key %ju after %d reports of progress\n", std::uintmax_t{found}, milestones);
  return found == secret && milestones > 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
