// The C++ code of docs/tutorial.md, and the log of the README. Each function checks its own
// results. A test holds those pages to this file, so change them together.
#include <cooperative_groups.h>

#include <atomic>
#include <chrono>
#include <cstdio>
#include <hoststream/channel.hpp>
#include <hoststream/feed.hpp>
#include <hoststream/log.hpp>
#include <hoststream/resident.hpp>
#include <hoststream/writer.cuh>
#include <stdexcept>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

void require(bool condition, const char* complaint) {
  if (!condition) throw std::runtime_error(complaint);
}

struct Hit {
  unsigned long long start;
  int steps;
};

// The number of steps that the Collatz sequence takes from n to 1.
__host__ __device__ int count_steps(unsigned long long n) {
  int steps = 0;
  for (; n != 1; ++steps) n = n % 2 == 0 ? n / 2 : 3 * n + 1;
  return steps;
}

// 1. A first channel

__global__ void find_long(hoststream::Writer<Hit> out) {
  const unsigned start = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  const int steps = count_steps(start);
  if (steps > 500) out.push({start, steps});
}

void first_channel() {
  hoststream::Channel<Hit> hits;
  hits.subscribe(
      [](const Hit& hit) { std::printf("%llu takes %d steps\n", hit.start, hit.steps); });
  find_long<<<4096, 256>>>(hits.writer());
  const hoststream::Stats stats = hits.finish(0);
  require(stats.delivered == 4, "the first channel did not deliver four hits");
}

// 2. Ending a channel

__global__ void search_until_stopped(hoststream::Writer<Hit> out) {
  unsigned long long start = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  for (; !out.stop_requested(); start += 1ULL * gridDim.x * blockDim.x) {
    const int steps = count_steps(start);
    if (steps > 700) out.push({start, steps});
  }
}

void stop_early() {
  std::vector<Hit> found;
  hoststream::Channel<Hit> hits;
  search_until_stopped<<<128, 256>>>(hits.writer());
  hits.close(0);  // Does not wait. The channel will end when this kernel has ended.
  while (const auto lease = hits.receive()) {
    for (const Hit& hit : lease) found.push_back(hit);
    if (found.size() >= 10) hits.request_stop();
  }
  hits.finish();

  require(found.size() >= 10, "the search ended before it was stopped");
  for (const Hit& hit : found) require(count_steps(hit.start) == hit.steps, "a hit is wrong");
  std::puts("the search has stopped after at least 10 hits");
}

// 3. Choosing a push

__global__ void find_long_relaxed(hoststream::Writer<Hit> out) {
  const unsigned start = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  const int steps = count_steps(start);
  if (steps > 500) out.push_relaxed({start, steps});
}

void relaxed_push() {
  int all_steps = 0;
  hoststream::Channel<Hit> hits;
  hits.subscribe([&](const Hit& hit) { all_steps += hit.steps; });
  find_long_relaxed<<<4096, 256>>>(hits.writer());
  hits.finish(0);
  require(all_steps == 503 + 506 + 508 + 524, "push_relaxed did not deliver the same four hits");
  std::puts("push_relaxed has delivered the same hits");
}

__global__ void find_many(hoststream::Writer<Hit> out, unsigned last) {
  __shared__ hoststream::Stage<Hit> stage;
  hoststream::BufferedWriter buffered(cooperative_groups::this_thread_block(), out, stage);
  unsigned start = 1 + blockIdx.x * blockDim.x + threadIdx.x;
  for (; start <= last; start += gridDim.x * blockDim.x) {
    const int steps = count_steps(start);
    if (steps > 100) buffered.push({start, steps});
  }
}

constexpr unsigned many_hits = 644'189;  // What find_many finds up to a million.

void buffered_push() {
  std::atomic<long> total = 0;
  const auto add_up = [&](hoststream::Records<Hit> batch) {
    long sum = 0;
    for (const Hit& hit : batch) sum += hit.steps;
    total += sum;
  };
  hoststream::Channel<Hit> hits({.partitions = 4});
  hits.subscribe_batches(add_up, {.concurrent = true});
  find_many<<<128, 256>>>(hits.writer(), 1'000'000);
  hits.finish(0);

  require(hits.stats().delivered == many_hits && total == 105'206'293, "the staged hits are wrong");
  std::printf("%u staged hits take %ld steps in all\n", many_hits, total.load());
}

// 4. A feed, and a kernel that stays

__device__ Hit best;  // It is in device memory, so it lasts from one launch to the next.

__global__ void keep_best(hoststream::Reader<unsigned> in, hoststream::Writer<Hit> out) {
  unsigned start = 0;
  hoststream::ReadResult got = in.read(start);
  for (; got; got = in.read(start)) {
    const int steps = count_steps(start);
    if (steps > best.steps) best = {start, steps};
  }
  if (!got.paused) out.push(best);  // The feed has ended, and not just this slice.
}

void use_cuda_for_something_else() {
  void* memory = nullptr;
  require(cudaMalloc(&memory, 1 << 20) == cudaSuccess, "cudaMalloc has failed");
  require(cudaFree(memory) == cudaSuccess, "cudaFree has failed");
}

void feed_a_resident() {
  Hit answer{};
  hoststream::Channel<Hit> answers;
  answers.subscribe([&](const Hit& hit) { answer = hit; });
  hoststream::Feed<unsigned> starts(answers);
  hoststream::Resident service(answers, [&](cudaStream_t stream) {
    keep_best<<<1, 1, 0, stream>>>(starts.reader(), answers.writer());
  });
  for (unsigned start = 1; start <= 10'000; ++start) starts.write(start);
  use_cuda_for_something_else();  // This calls cudaFree, which would hang without the Resident.
  starts.finish();

  require(answers.stats().delivered == 1, "the resident kernel did not answer exactly once");
  require(answer.start == 6171 && answer.steps == 261, "the resident kernel's answer is wrong");
  std::printf("the best up to 10000 is %llu, with %d steps\n", answer.start, answer.steps);
}

// 5. Listeners

void add_listeners() {
  std::vector<Hit> saved;
  const auto save = [&](hoststream::Records<Hit> batch) {
    saved.insert(saved.end(), batch.begin(), batch.end());
  };
  const auto draw = [](hoststream::Records<Hit>) { std::this_thread::sleep_for(16ms); };

  hoststream::Channel<Hit> hits;
  hoststream::Listener recorder = hits.listen(save, {.min_records = 100'000, .max_delay = 1s});
  hoststream::Listener screen = hits.listen(draw, {.overflow = hoststream::Overflow::drop});
  find_many<<<128, 256>>>(hits.writer(), 1'000'000);
  hits.finish(0);
  recorder.finish();  // Rethrows what `save` has thrown, if anything.
  const hoststream::ListenerStats drawn = screen.finish();

  require(saved.size() == many_hits, "the recorder has lost hits");
  require(drawn.delivered + drawn.dropped == many_hits, "the screen has not counted every hit");
  std::printf("the recorder has saved %zu hits\n", saved.size());
}

// 6. Printing from a kernel

__global__ void inspect(hoststream::Logger logger) {
  const unsigned start = 1 + threadIdx.x;
  const int steps = count_steps(start);
  if (steps > 100) HOSTSTREAM_PRINTF(logger, "%u takes %d steps\n", start, steps);
  HOSTSTREAM_CHECK(logger, steps < 110, "start is %u", start);  // Logs a failure, and goes on.
}

void print_from_a_kernel() {
  hoststream::Log log;  // Writes each entry to stderr, with its time, place, block and thread.
  inspect<<<1, 32>>>(log.logger());
  log.finish(0);
  require(log.failed_checks() == 1, "the check did not fail for exactly one start");
}

int main() try {
  first_channel();
  stop_early();
  relaxed_push();
  buffered_push();
  feed_a_resident();
  add_listeners();
  print_from_a_kernel();
  std::puts("verified: yes");
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
