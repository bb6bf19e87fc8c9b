// Ordinary kernels that find a hit now and then. They are written as a user would write them:
// with no launch bounds, no __syncwarp, and no thought of what happens to a hit.
#pragma once

#include <cstdint>

namespace bench {

using u32 = std::uint32_t;

struct Hit {
  u32 index;
  u32 value;
};

struct Box {
  float4 low;
  float4 high;
};

/// The values that a kernel tests. It makes `passes` over them; a value below `limit` is a hit.
struct Field {
  static constexpr u32 values = 1U << 28;  // 1 GiB, far more than any cache holds.
  static constexpr u32 quads = values / 4;
  static constexpr u32 table_words = 16384;  // 64 KiB, which stays in L1.
  static constexpr u32 leaves = 1U << 21;    // Of a heap of boxes over a lattice, in Morton order.

  const uint4* input;
  uint4* output;
  const u32* table;
  const Box* tree;
  u32 passes;
  u32 limit;
};

__device__ inline u32 scramble(u32 x) {
  x = (x ^ x >> 16) * 0x21f0aaadU;
  x = (x ^ x >> 15) * 0x735a2d97U;
  return x ^ x >> 15;
}

__device__ inline u32 thread_number() { return blockIdx.x * blockDim.x + threadIdx.x; }
__device__ inline u32 thread_count() { return gridDim.x * blockDim.x; }

/// It is added to every value, so that each pass has other hits. With the same ones in every pass,
/// most warps would never find any.
__device__ inline u32 salt(u32 pass) { return pass * 0x9e3779b9U; }

template <class Out>
__device__ void report_hits(Out& out, u32 quad, uint4 values, u32 salt, u32 limit) {
  values = {values.x + salt, values.y + salt, values.z + salt, values.w + salt};
  if (min(min(values.x, values.y), min(values.z, values.w)) >= limit) return;
#pragma unroll 1
  for (u32 k = 0; k < 4; ++k) {
    if (values.x < limit) out.push({4 * quad + k, values.x});
    values = {values.y, values.z, values.w, 0};
  }
}

/// The `threads` of a kernel whose grid fills the GPU once, and loops. Others have a row of blocks
/// for each pass.
inline constexpr u32 fills_the_gpu = 0;

/// A resident grid that only reads.
struct Scan {
  static constexpr u32 threads = fills_the_gpu;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    for (u32 pass = 0; pass < field.passes && out.goes_on(); ++pass) {
      for (u32 i = thread_number(); i < Field::quads && out.goes_on(); i += thread_count()) {
        report_hits(out, i, field.input[i], salt(pass), field.limit);
      }
    }
  }
};

/// A resident grid that also looks values up in a table.
struct Lookup {
  static constexpr u32 threads = fills_the_gpu;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    u32 sum = 0;
    for (u32 pass = 0; pass < field.passes && out.goes_on(); ++pass) {
      for (u32 i = thread_number(); i < Field::quads && out.goes_on(); i += thread_count()) {
        const uint4 values = __ldcs(field.input + i);
        sum += field.table[values.x % Field::table_words];
        sum += field.table[values.y % Field::table_words];
        report_hits(out, i, values, salt(pass), field.limit);
      }
    }
    field.output[thread_number()].x = sum;
  }
};

/// A resident grid that only computes.
struct Search {
  static constexpr u32 threads = fills_the_gpu;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    for (u32 pass = 0; pass < field.passes && out.goes_on(); ++pass) {
      for (u32 i = thread_number(); i < Field::values && out.goes_on(); i += thread_count()) {
        const u32 hash = scramble(scramble(scramble(scramble(i + salt(pass)))));
        if (hash < field.limit) out.push({i, hash});
      }
    }
  }
};

/// A block for each tile, which reads and writes, as frameworks launch them.
struct Map {
  static constexpr u32 threads = Field::quads;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    const u32 i = thread_number();
    const uint4 values = field.input[i];
    field.output[i] = {values.x + 1, values.y + 1, values.z + 1, values.w + 1};
    report_hits(out, i, values, salt(blockIdx.y), field.limit);
  }
};

/// A resident grid that does little but read a table in the L1 cache.
struct Cached {
  static constexpr u32 threads = fills_the_gpu;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    constexpr u32 rows = Field::table_words / 32;
    u32 row = thread_number() / 32;
    for (u32 pass = 0; pass < field.passes && out.goes_on(); ++pass) {
      for (u32 i = thread_number(); i < Field::values / 2 && out.goes_on(); i += thread_count()) {
        // The words are the same in all lanes as far as they count, so each load reads one line.
        for (u32 k = 0; k < 4; ++k)
          row = row * 0x9e3779b1U + (field.table[(row >> 20) % rows * 32 + threadIdx.x % 32] != 0);
        if (const u32 hash = scramble(i + salt(pass)); hash < field.limit) out.push({i, hash});
      }
    }
    field.output[thread_number()].x = row;
  }
};

/// A thread for each leaf, which walks a tree of boxes with a stack, as collision detectors do. The
/// few that reach far enough to touch their neighbours report those.
struct Walk {
  static constexpr u32 threads = Field::leaves;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    const u32 self = Field::leaves + thread_number();
    const float4 at = field.tree[self].low;
    const u32 hash = scramble(self + salt(blockIdx.y)) / 16;
    const float reach = hash < field.limit ? 1.25F : 0.25F;
    u32 stack[48];
    u32 size = 0;
    for (stack[size++] = 1; size != 0;) {
      const u32 parent = stack[--size];
#pragma unroll
      for (u32 side = 0; side < 2; ++side) {
        const u32 node = 2 * parent + side;
        const Box& box = field.tree[node];
        if (box.low.x > at.x + reach || box.high.x < at.x - reach || box.low.y > at.y + reach ||
            box.high.y < at.y - reach || box.low.z > at.z + reach || box.high.z < at.z - reach) {
          continue;
        }
        if (node < Field::leaves) {
          stack[size++] = node;
        } else if (node > self) {
          out.push({node, 0});
        }
      }
    }
  }
};

/// A thread for each key, which probes a hash table that is far larger than the caches, as a join
/// does. Each probe waits for the one before.
struct Probe {
  static constexpr u32 threads = 1U << 22;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    const auto* const slots = reinterpret_cast<const u32*>(field.input);
    u32 key = scramble(thread_number() + salt(blockIdx.y));
#pragma unroll 1
    for (u32 probes = 0; probes < 8; ++probes) {
      // Half of the probes stay within 16 MiB, as the keys of a real join are skewed.
      key = scramble(key + slots[key % (probes % 2 == 0 ? Field::values : 1U << 22)]);
      if (key / 16 < field.limit) out.push({probes, key / 16});
    }
  }
};

/// A thread for each pixel, which follows a ray through a volume and keeps several sums. It reports
/// the cells that are dense enough.
struct March {
  static constexpr u32 threads = 1U << 20;
  template <class Out>
  __device__ static void run(const Field& field, Out& out) {
    const auto* const volume = reinterpret_cast<const u32*>(field.input);
    const u32 row = thread_number() / 1024;
    float3 at{float(thread_number() % 1024), float(row), 0};
    const float2 slope{at.x / 8192, at.y / 8192};
    float light = 1;
    float shade = 0;
#pragma unroll 1
    for (; at.z < 128 && light > 0.01F; at = {at.x + slope.x, at.y + slope.y, at.z + 1}) {
      const u32 cell = (u32(at.z) * 1024 + u32(at.y)) * 1024 + u32(at.x);
      const u32 density = volume[cell] + salt(blockIdx.y);
      shade += light * float(density >> 24);
      light *= 1 - float(density >> 24) / 16384;
      if (density < field.limit) out.push({cell, density});
    }
    field.output[thread_number()].x = u32(shade);
  }
};

}  // namespace bench
