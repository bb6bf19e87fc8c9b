// The block-wide steps of a push, for Triton. nvcc turns this into PTX when the package is built,
// and hoststream/triton.py splices each kernel's body into Triton kernels, so the protocol stands
// once. Every thread of a block runs a step, with the same operands.
#include <hoststream/detail/device/handle.hpp>
#include <hoststream/detail/device/relaxed.hpp>

namespace {

using namespace hoststream::detail;
using hoststream::PushResult;

/// Operands are numbered as in inline assembly: outputs first.
template <int Number>
__device__ __forceinline__ u64 input() {
  u64 value = 0;
  asm volatile("mov.u64 %0, OPERAND%1;" : "=l"(value) : "n"(Number));
  return value;
}

template <int Number>
__device__ __forceinline__ void output(u64 value) {
  asm volatile("mov.u64 OPERAND%0, %1;" : : "n"(Number), "l"(value) : "memory");
}

__device__ __forceinline__ Ring ring_of(const Ring& all, u64 handle) {
  const u32 chosen = chosen_partition(handle);
  return chosen != 0 ? all.partition(chosen - 1) : all.partition_of(producer_index());
}

/// Any record size will do, but not a feed.
__device__ __forceinline__ bool open_any_channel(u64 handle, Ring& all) {
  return (handle & handle_for_gpu) != 0 &&
         open_handle(handle, anchor_of(handle)->kind & ~feed_kind, all);
}

/// Shared memory is Triton's to lay out, so this spells the value in barriers that count votes.
/// All of a block's threads are here, so its masks and results really are the same in every lane.
__device__ __forceinline__ u32 from_first_thread(u32 value) {
  value = __shfl_sync(~0U, value, 0);
  u32 heard = 0;
  for (u32 shift = 0; shift < 32; shift += 5) {
    heard |= static_cast<u32>(__syncthreads_count(threadIdx.x < (value >> shift & 31))) << shift;
  }
  return heard;
}

/// Stores the first `bytes` of `payload` in units of type U, with constant indices only.
template <class U, u32 Words>
__device__ __forceinline__ void store_payload(Byte* to, const Payload<Words>& payload, u32 bytes) {
#pragma unroll
  for (u32 at = 0; at < sizeof payload; at += sizeof(U)) {
    if (at < bytes) *reinterpret_cast<U*>(to + at) = payload.words[at / 8] >> at % 8 * 8;
  }
}

/// (handle, record bytes, the record's three words) -> PushResult
template <u32 Words>
__device__ __forceinline__ void push_one_relaxed() {
  const u64 handle = input<1>();
  const auto bytes = static_cast<u32>(input<2>());
  Payload<Words> payload{{input<3>()}};
  if constexpr (Words == 4) payload = {{input<3>(), input<4>(), input<5>()}};
  PushResult result = threadIdx.x == 0 ? PushResult::cancelled : PushResult{};
  __syncthreads();  // Each thread's earlier pushes precede this claim.
  if (Ring all{}; threadIdx.x == 0 && open_handle(handle, bytes, all)) {
    const Ring ring = ring_of(all, handle);
    result = publish_relaxed(ring, payload, bytes, {}, [&](u32 start) {
      Byte* const to = ring.data + ring.offset(start) * bytes;
      bytes % 4 == 0 ? store_payload<u32>(to, payload, bytes)
                     : store_payload<Byte>(to, payload, bytes);
    });
  }
  __syncwarp();
  output<0>(__syncthreads_count(threadIdx.x < __shfl_sync(~0U, static_cast<u32>(result), 0)));
}

}  // namespace

extern "C" __global__ void push_in_2_words() { push_one_relaxed<2>(); }
extern "C" __global__ void push_in_4_words() { push_one_relaxed<4>(); }

/// (handle, record bytes, records wanted) -> (PushResult, records that it is for, the claim's
/// cursor in the first thread, the first record's index, the ring's address, its capacity)
extern "C" __global__ void claim_records() {
  const u64 handle = input<6>();
  const auto record_bytes = static_cast<u32>(input<7>());
  auto count = static_cast<u32>(input<8>());
  Ring ring{};
  Claim mine{PushResult::cancelled, 0, {}};
  __syncthreads();  // Each thread's earlier pushes precede this claim.
  if (open_handle(handle, record_bytes, ring)) {
    ring = ring_of(ring, handle);
    count = smaller(count, smaller(ring.capacity, max_claim));
    if (threadIdx.x == 0) mine = claim(ring, count, count, record_bytes);
  }
  __syncwarp();
  // Its barriers put the first thread's acquire of the gate before each thread's stores.
  const u32 heard =
      from_first_thread(ring.offset(position(mine.start)) << 2 | static_cast<u32>(mine.result));
  output<0>(heard & 3);
  output<1>(count);
  output<2>(mine.start);
  output<3>(heard >> 2);
  output<4>(reinterpret_cast<u64>(ring.data));
  output<5>(ring.capacity);
}

/// (handle, record bytes, the claim's cursor, its records) -> 0
extern "C" __global__ void commit_records() {
  const u64 handle = input<1>();
  const auto record_bytes = static_cast<u32>(input<2>());
  const Cursor start = input<3>();
  const auto count = static_cast<u32>(input<4>());
  __syncthreads();  // Each thread's stores precede the first thread's release.
  if (Ring all{}; threadIdx.x == 0 && open_handle(handle, record_bytes, all)) {
    const Ring ring = ring_of(all, handle);
    conclude(ring, {PushResult::ok, start, Outlook::of(ring)}, count, 0);
  }
  __syncthreads();  // No thread goes on before the records are published.
  output<0>(0);
}

/// (handle, the programs along x) -> the handle, or 0 if a program has several blocks
extern "C" __global__ void refuse_clusters() {
  const u64 handle = input<1>();
  const bool clustered = gridDim.x != input<2>();
  if (Ring all{}; clustered && threadIdx.x == 0 && open_any_channel(handle, all)) {
    report(all, Misuse::triton_cluster);
  }
  __syncwarp();
  output<0>(clustered ? 0 : handle);
}

/// (handle) -> 1 after a stop, a cancel or the end of a slice
extern "C" __global__ void ask_for_stop() {
  const u64 handle = input<1>();
  bool stop = false;
  if (threadIdx.x == 0) {
    Ring all{};
    const bool open = open_any_channel(handle, all);
    stop = !open || reasons_to_leave(all, load<Scope::device>(all.anchor->signals),
                                     stop_ask_nanoseconds) != 0;
  }
  output<0>(count_in_block(stop) != 0 ? 1 : 0);
}

/// (handle) -> 1 if a slice has ended, and another will follow
extern "C" __global__ void ask_whether_paused() {
  const u64 handle = input<1>();
  const bool paused = threadIdx.x == 0 && (handle & handle_for_gpu) != 0 &&
                      is_pause(load<Scope::device>(anchor_of(handle)->signals));
  output<0>(count_in_block(paused) != 0 ? 1 : 0);
}
