// The benchmark's kernels, each with an append in device memory and with each kind of push.
#include <hoststream/logger.cuh>
#include <hoststream/writer.cuh>

#include "../../bench/hit_kernels.cuh"

using bench::Hit;

struct Append {
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const { hits[atomicAdd(count, 1)] = hit; }
  Hit* hits;
  unsigned* count;
};

struct Push {
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const { out.push(hit); }
  hoststream::Writer<Hit> out;
};

struct Relaxed : Push {
  __device__ void push(Hit hit) const { out.push_relaxed(hit); }
};

struct Wide {
  struct Record {
    Hit hit;
    unsigned long long complement;
  };
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const {
    out.push_relaxed({hit, ~(static_cast<unsigned long long>(hit.index) << 32 | hit.value)});
  }
  hoststream::Writer<Record> out;
};

struct Message {
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const { out.push({&hit, sizeof hit}); }
  hoststream::Writer<hoststream::Message> out;
};

struct Check {
  __device__ static bool goes_on() { return true; }
  __device__ void push(Hit hit) const {
    HOSTSTREAM_CHECK(logger, false, "value %u is %u\n", hit.index, hit.value);
  }
  hoststream::Logger logger;
};

#define KERNEL(Kernel, Out)                                                \
  extern "C" __global__ void Kernel##_##Out(bench::Field field, Out out) { \
    bench::Kernel::run(field, out);                                        \
  }
#define KERNELS(Kernel)  \
  KERNEL(Kernel, Append) \
  KERNEL(Kernel, Push)   \
  KERNEL(Kernel, Relaxed) KERNEL(Kernel, Wide) KERNEL(Kernel, Message) KERNEL(Kernel, Check)

KERNELS(Scan)
KERNELS(Lookup)
KERNELS(Search)
KERNELS(Map)
KERNELS(Cached)
KERNELS(Walk)
KERNELS(Probe)
KERNELS(March)
