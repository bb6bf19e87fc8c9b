// What running in slices costs a kernel that always has work. Its feed is filled beforehand.
#include <hoststream/feed.hpp>
#include <numeric>

#include "gpu.cuh"

namespace bench {
namespace {

constexpr u32 block_threads = 256;
/// One job takes a block some 20 us, and the feed holds far more than a run can use.
constexpr u32 steps_a_job = 8192;
constexpr u32 jobs_a_block = 65536;

/// What a block has done so far.
struct Progress {
  u64 jobs;
  u64 sum;
  float result;
};

__global__ void __launch_bounds__(block_threads)
    work_on_jobs(hoststream::Reader<u32> in, hoststream::Writer<Progress> out, Progress* kept) {
  __shared__ u32 job;
  Progress mine = kept[blockIdx.x * block_threads + threadIdx.x];
  hoststream::ReadResult got;
  while ((got = in.read(app::ThisBlock{}, &job, 1))) {
    ++mine.jobs;
    mine.sum += job;
    const auto offset = static_cast<float>(job + threadIdx.x);
    for (u32 step = 0; step < steps_a_job; ++step) mine.result = fmaf(mine.result, 0.5F, offset);
  }
  kept[blockIdx.x * block_threads + threadIdx.x] = mine;
  if (!got.paused && threadIdx.x == 0) out.push(mine);
}

}  // namespace

Figures fed_work_rate(const Setup& setup) {
  using namespace std::chrono_literals;
  app::Launcher launcher(hoststream::Backend::cuda);
  const int blocks = hoststream::resident_blocks(work_on_jobs, block_threads);
  const std::vector<Progress> zeros(std::size_t{block_threads} * blocks);
  const auto kept = launcher.allocate<Progress>(zeros.size());
  launcher.copy(kept.get(), zeros.data(), zeros.size() * sizeof(Progress));

  u64 done = 0;
  hoststream::Channel<Progress> reports;
  reports.subscribe([&](const Progress& block) {
    if (block.sum != block.jobs * (block.jobs - 1) / 2 || block.jobs == jobs_a_block) {
      throw std::runtime_error("a block has lost a job, done one twice, or run out of them");
    }
    done += block.jobs;
  });
  hoststream::Feed<u32> feed(reports,
                             {.capacity_bytes = jobs_a_block * sizeof(u32), .partitions = blocks});
  std::vector<u32> jobs(jobs_a_block);
  std::iota(jobs.begin(), jobs.end(), 0);
  for (int block = 0; block < blocks; ++block) feed.write(jobs, block);

  const auto resident = launch_to_stay(setup, launcher, reports, [&](cudaStream_t stream) {
    work_on_jobs<<<blocks, block_threads, 0, stream>>>(feed.reader(), reports.writer(), kept.get());
  });
  std::this_thread::sleep_for(20ms);
  const double start = now();
  const double cpu_at_start = cpu_seconds();
  const u64 read_at_start = feed.stats().read;
  std::this_thread::sleep_for(200ms);
  const double seconds = now() - start;
  const auto read = static_cast<double>(feed.stats().read - read_at_start);
  const double cores = (cpu_seconds() - cpu_at_start) / seconds;

  reports.request_stop();
  if (feed.finish().read != done) throw std::runtime_error("a block has not reported exactly once");
  return {{"mrecords_per_s", read / seconds / 1e6}, {"host_cores", cores}};
}

}  // namespace bench
