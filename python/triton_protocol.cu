// The block-wide steps of a push, for Triton. nvcc turns this into PTX when the package is built,
// and hoststream/triton.py splices each kernel's body into Triton kernels, so the protocol stands
// once. Every thread of a block runs a step, with the same operands.
#include <hoststream/detail/device/publish.hpp>
#include <hoststream/detail/device/signals.hpp>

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

/// Any record size will do, but not a feed.
__device__ __forceinline__ bool leads_to_a_channel(u64 handle) {
  return usable_here(handle) &&
         leads_to(handle, ticket(load_cached(anchor_of(handle).identity)) & ~feed_kind);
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

using Widest = Payload<words_in_record(max_packet_record_bytes)>;

/// Stores the first `bytes` of `payload` in units of type U, with constant indices only.
template <class U>
__device__ __forceinline__ void store_payload(Byte* to, const Widest& payload, u32 bytes) {
#pragma unroll
  for (u32 at = 0; at < sizeof payload; at += sizeof(U)) {
    if (at < bytes) *reinterpret_cast<U*>(to + at) = payload.words[at / 8] >> at % 8 * 8;
  }
}

}  // namespace

/// (handle, record bytes, the record's twelve words) -> PushResult. The size is a constant, so
/// ptxas keeps only the code that such a record needs.
extern "C" __global__ void push_one_relaxed() {
  const u64 handle = input<1>();
  const auto bytes = static_cast<u32>(input<2>());
  const Widest payload{{input<3>(), input<4>(), input<5>(), input<6>(), input<7>(), input<8>(),
                        input<9>(), input<10>(), input<11>(), input<12>(), input<13>(),
                        input<14>()}};
  PushResult result = threadIdx.x == 0 ? PushResult::cancelled : PushResult{};
  __syncthreads();  // Each thread's earlier pushes precede this claim.
  if (threadIdx.x == 0 && leads_to(handle, bytes)) {
    const auto write = [&](const Claim& made, u32 start) {
      if (made.has_packet()) return made.send_packet(payload, words_in_packet(bytes));
      Byte* const to = in_global_memory(made.ring().data) + made.ring().offset(start) * bytes;
      bytes % 4 == 0 ? store_payload<u32>(to, payload, bytes)
                     : store_payload<Byte>(to, payload, bytes);
    };
    const Demand demand{.length = 1, .records = 1, .unit_bytes = bytes, .wants_packet = true};
    result = publish(Target(handle, producer_index()), OneLane{}, demand, 1, write).result;
  }
  __syncwarp();
  output<0>(__syncthreads_count(threadIdx.x < __shfl_sync(~0U, static_cast<u32>(result), 0)));
}

/// (handle, record bytes, records wanted) -> (PushResult, records that it is for, the claim in the
/// first thread, the first record's position, the ring's address, its capacity)
extern "C" __global__ void claim_records() {
  const u64 handle = input<6>();
  const auto record_bytes = static_cast<u32>(input<7>());
  auto count = static_cast<u32>(input<8>());
  Outcome outcome{Outcome::no_room | static_cast<u32>(PushResult::cancelled)};
  u64 claim = 0;
  __syncthreads();  // Each thread's earlier pushes precede this claim.
  if (handle != 0) count = smaller(count, largest_claim(handle));
  if (threadIdx.x == 0 && leads_to(handle, record_bytes)) {
    const Demand demand{count, count, record_bytes};
    Claim made(Target(handle, producer_index()), demand);
    outcome = await_room(made, OneLane{}, demand, [] {});
    claim = made.suspend();
  }
  __syncwarp();
  // Each thread's stores depend on the first thread's look at the gate.
  outcome.bits = from_first_thread(outcome.bits);
  const Ring ring = outcome.granted() ? Target(handle, producer_index()).control->ring : Ring{};
  output<0>(static_cast<u64>(outcome.result()));
  output<1>(count);
  output<2>(claim);
  output<3>(outcome.position());
  output<4>(reinterpret_cast<u64>(ring.data));
  output<5>(ring.capacity);
}

/// (handle, record bytes, the claim, its records) -> 0
extern "C" __global__ void commit_records() {
  const u64 handle = input<1>();
  const auto count = static_cast<u32>(input<4>());
  const Demand demand{count, count, static_cast<u32>(input<2>())};
  const u64 claim = input<3>();
  __syncthreads();  // Each thread's stores precede the first thread's release.
  if (threadIdx.x == 0) {
    Claim made(Target(handle, producer_index()), demand);
    made.resume(claim);
    conclude(made, demand);
  }
  __syncthreads();  // No thread goes on before the records are published.
  output<0>(0);
}

/// (handle, the programs along x) -> the handle, or 0 if a program has several blocks
extern "C" __global__ void refuse_clusters() {
  const u64 handle = input<1>();
  const bool clustered = gridDim.x != input<2>();
  if (clustered && threadIdx.x == 0 && leads_to_a_channel(handle))
    report(handle, Misuse::triton_cluster);
  __syncwarp();
  output<0>(clustered ? 0 : handle);
}

/// (handle) -> 1 after a stop, a cancel or the end of a slice
extern "C" __global__ void ask_for_stop() {
  const u64 handle = input<1>();
  bool stop = false;
  if (threadIdx.x == 0) {
    stop = !leads_to_a_channel(handle) ||
           reasons_to_leave(handle, signals_of(handle), stop_ask_nanoseconds) != 0;
  }
  output<0>(count_in_block(stop) != 0 ? 1 : 0);
}

/// (handle) -> 1 if a slice has ended, and another will follow
extern "C" __global__ void ask_whether_paused() {
  const u64 handle = input<1>();
  const bool paused = threadIdx.x == 0 && usable_here(handle) && is_pause(signals_of(handle));
  output<0>(count_in_block(paused) != 0 ? 1 : 0);
}
