// Where a GPU thread and a CPU thread differ, atomics and lanes apart: blocks, clocks and the bulk
// copy.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/anchor.hpp>

#ifndef __CUDACC_RTC__
#include <cstring>
#endif

namespace hoststream::detail {

#ifndef __CUDACC_RTC__
/// A small number of the calling host thread's own. Defined in the runtime.
u32 host_thread_index() noexcept;
/// The host's steady clock. Defined in the runtime.
u64 host_nanoseconds() noexcept;
/// These two throw std::logic_error: the first unless this host thread may use the writer or reader
/// with that handle. Defined in the runtime.
void check_use_on_host(u64 handle);
void refuse_to_choose_a_partition();
#endif

#ifdef __CUDA_ARCH__

inline constexpr bool on_gpu = true;

__device__ inline u32 producer_index() {
  // A volatile read keeps a rare push's addresses from taking registers in the loop around it.
  u32 x;
  asm volatile("mov.u32 %0, %%ctaid.x;" : "=r"(x));
  return x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

/// The partition that a reader takes if it was given none.
__device__ inline u32 own_partition(u32 partitions) { return producer_index() % partitions; }

__device__ inline u64 launch_number() {
  u64 number;
  asm("mov.u64 %0, %%gridid;" : "=l"(number));
  return number;
}

__device__ inline bool in_shared_memory(const void* address) { return __isShared(address) != 0; }

/// False for an object that other threads may use too, or that cannot be written.
__device__ __forceinline__ bool is_own(const void* address) { return __isLocal(address) != 0; }

__device__ inline u32 count_bits(u32 mask) { return __popc(mask); }

/// A barrier for the threads of the block that have not exited, which counts their votes.
__device__ inline u32 count_in_block(bool vote) { return __syncthreads_count(vote); }

/// Must follow a barrier, which keeps it from overwriting the value of the call before.
__device__ inline u64 from_block_leader(bool leads, u64 value) {
  __shared__ u64 shared;  // NOLINT(bugprone-dynamic-static-initializers): it has none
  if (leads) shared = value;
  __syncthreads();
  return shared;
}

__device__ inline u32 cycles() { return static_cast<u32>(clock()); }

__device__ inline u64 nanoseconds() {
  u64 now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/// The clock that times slices and reads. It is never 0.
__device__ inline u64 steady_clock() { return nanoseconds() | 1; }

/// A sleep may end early, as when another part of the warp takes shorter ones. This one does not.
__device__ inline void pause_in_full(u32 duration) {
  const u64 start = nanoseconds();
  for (u64 passed = 0; passed < duration; passed = nanoseconds() - start) pause(duration - passed);
}

/// Lets about `duration` nanoseconds pass without yielding to other lanes.
__device__ inline void spin(u32 duration) {
  constexpr u32 cycles_a_nanosecond = 2;
  const u32 start = cycles();
  while (cycles() - start < duration * cycles_a_nanosecond) {
  }
}

/// A kernel cannot throw: there, a writer of the other backend answers `cancelled`.
__device__ inline bool usable_here(u64 handle) {
  u32 low = static_cast<u32>(handle);
  asm("" : "+r"(low));
  return (low & handle_for_gpu) != 0;
}

/// Tells the compiler that a pointer is not to shared or local memory.
template <class T>
__device__ __forceinline__ T* in_global_memory(T* pointer) {
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// Gives a pointer to global memory that nvcc cannot derive again from its parts. It would keep
/// those in registers beside it.
template <class T>
__device__ __forceinline__ T* held(T* pointer) {
  asm volatile("" : "+l"(pointer));
  return in_global_memory(pointer);
}

/// Hands a copy to the bulk copy engine, if this GPU has one and it takes these addresses. The
/// bytes have been written when it returns true.
__device__ inline bool bulk_copy([[maybe_unused]] bool leads, [[maybe_unused]] void* to,
                                 [[maybe_unused]] const void* from, [[maybe_unused]] u32 bytes) {
#if __CUDA_ARCH__ >= 900
  const u64 misaligned = (reinterpret_cast<u64>(to) | reinterpret_cast<u64>(from) | bytes) % 16;
  if (misaligned != 0 || !__isShared(from)) return false;
  if (leads) {
    // The proxy fence orders ordinary accesses before the engine's. Waiting without `.read` waits
    // for the writes too, which the commit must follow.
    asm volatile(
        "fence.proxy.async;\n"
        "cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2;\n"
        "cp.async.bulk.commit_group;\n"
        "cp.async.bulk.wait_group 0;" ::"l"(__cvta_generic_to_global(to)),
        "r"(static_cast<u32>(__cvta_generic_to_shared(from))), "r"(bytes)
        : "memory");
  }
  return true;
#else
  return false;
#endif
}

#else

inline constexpr bool on_gpu = false;

HOSTSTREAM_INLINE u32 producer_index() { return host_thread_index(); }

// Host threads have no index from 0 on, so a guess could leave partitions unread.
HOSTSTREAM_INLINE u32 own_partition(u32 /*partitions*/) {
  refuse_to_choose_a_partition();
  return 0;
}

HOSTSTREAM_INLINE u64 launch_number() { return 0; }
HOSTSTREAM_INLINE bool in_shared_memory(const void* /*address*/) { return true; }
HOSTSTREAM_INLINE bool is_own(const void* /*address*/) { return false; }
HOSTSTREAM_INLINE u32 count_bits(u32 mask) { return __builtin_popcount(mask); }
HOSTSTREAM_INLINE u32 count_in_block(bool vote) { return vote ? 1 : 0; }
HOSTSTREAM_INLINE u64 from_block_leader(bool /*leads*/, u64 value) { return value; }

HOSTSTREAM_INLINE u64 steady_clock() { return host_nanoseconds() | 1; }

// The other clocks only ration reads across the link, and a host thread has no link to cross.
HOSTSTREAM_INLINE u32 cycles() { return 0; }
HOSTSTREAM_INLINE u64 nanoseconds() { return 0; }
HOSTSTREAM_INLINE void pause_in_full(u32 /*duration*/) {}
HOSTSTREAM_INLINE void spin(u32 /*duration*/) {}

HOSTSTREAM_INLINE bool usable_here(u64 handle) {
  if (handle != 0) check_use_on_host(handle);
  return handle != 0;
}

template <class T>
HOSTSTREAM_INLINE T* in_global_memory(T* pointer) {
  return pointer;
}
template <class T>
HOSTSTREAM_INLINE T* held(T* pointer) {
  return pointer;
}

HOSTSTREAM_INLINE bool bulk_copy(bool /*leads*/, void* to, const void* from, u32 bytes) {
  std::memcpy(to, from, bytes);
  return true;
}

#endif

}  // namespace hoststream::detail
