// Where a GPU thread and a CPU thread differ, atomics apart: lanes, clocks and the bulk copy.
#pragma once

#include <hoststream/detail/atomics.hpp>

#ifndef __CUDACC_RTC__
#include <cstring>
#endif

namespace hoststream::detail {

#ifndef __CUDACC_RTC__
/// A small number of the calling host thread's own. Defined in the runtime.
u32 host_thread_index() noexcept;
/// These two throw std::logic_error: the first unless this host thread may use such a writer or
/// reader. Defined in the runtime.
void check_use_on_host(bool for_gpu, u32 made_at_depth);
void refuse_to_choose_a_partition();
#endif
inline constexpr u32 any_fork_depth = ~0U;

/// Lanes, for a thread that acts alone, as a host thread always does.
struct OneLane {
  HOSTSTREAM_INLINE static constexpr u32 size() { return 1; }
  HOSTSTREAM_INLINE static constexpr u32 rank() { return 0; }
  HOSTSTREAM_INLINE static constexpr bool leads() { return true; }
  HOSTSTREAM_INLINE static constexpr void sync() {}
  HOSTSTREAM_INLINE static constexpr u32 lane_of(u32 rank) { return rank; }
  HOSTSTREAM_INLINE static constexpr u32 from_lane(u32 value, u32 /*lane*/) { return value; }
  HOSTSTREAM_INLINE static constexpr u32 from_leader(u32 value) { return value; }
};

#ifdef __CUDA_ARCH__

inline constexpr bool on_gpu = true;

/// The threads of a warp that reached a call together and with the same target.
class Lanes {
 public:
  __device__ static Lanes sharing(const void* target) {
    return Lanes(__match_any_sync(__activemask(), reinterpret_cast<u64>(target)));
  }
  /// True if no other lane is here, which is quicker to find out.
  __device__ static bool alone() { return __popc(__activemask()) == 1; }

  __device__ u32 size() const { return __popc(mask_); }
  __device__ u32 rank() const { return __popc(mask_ & ((1U << lane()) - 1)); }
  __device__ bool leads() const { return rank() == 0; }
  /// A barrier that also orders the lanes' memory accesses.
  __device__ void sync() const { __syncwarp(mask_); }
  __device__ u32 lane_of(u32 rank) const { return mask_ == ~0U ? rank : __fns(mask_, 0, rank + 1); }
  __device__ u32 from_lane(u32 value, u32 lane) const { return __shfl_sync(mask_, value, lane); }
  __device__ u32 from_leader(u32 value) const { return from_lane(value, __ffs(mask_) - 1); }

 private:
  __device__ explicit Lanes(u32 mask) : mask_(mask) {}
  __device__ static u32 lane() {
    u32 id;
    asm("mov.u32 %0, %%laneid;" : "=r"(id));
    return id;
  }
  u32 mask_;
};

__device__ inline u32 producer_index() {
  return blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

/// The partition that a reader takes if it was given none.
__device__ inline u32 own_partition(u32 partitions) { return producer_index() % partitions; }

__device__ inline u64 launch_number() {
  u64 number;
  asm("mov.u64 %0, %%gridid;" : "=l"(number));
  return number;
}

__device__ inline bool any_in_block(bool vote) { return __syncthreads_or(vote) != 0; }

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

/// A sleep may end early, as when another part of the warp takes shorter ones. This one does not.
__device__ inline void pause_in_full(u32 duration) {
  const u64 start = nanoseconds();
  for (u64 passed = 0; passed < duration; passed = nanoseconds() - start) pause(duration - passed);
}

/// A kernel cannot throw: there, a writer of the other backend answers `cancelled`.
__device__ inline bool usable_here(bool for_gpu, u32 /*fork_depth*/) { return for_gpu; }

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

struct Lanes : OneLane {
  HOSTSTREAM_INLINE static Lanes sharing(const void* /*target*/) { return {}; }
  HOSTSTREAM_INLINE static bool alone() { return true; }
};

HOSTSTREAM_INLINE u32 producer_index() { return host_thread_index(); }

// Host threads have no index from 0 on, so a guess could leave partitions unread.
HOSTSTREAM_INLINE u32 own_partition(u32 /*partitions*/) {
  refuse_to_choose_a_partition();
  return 0;
}

HOSTSTREAM_INLINE u64 launch_number() { return 0; }
HOSTSTREAM_INLINE bool any_in_block(bool vote) { return vote; }
HOSTSTREAM_INLINE u64 from_block_leader(bool /*leads*/, u64 value) { return value; }

// The clocks only ration reads across the link, and a host thread has no link to cross.
HOSTSTREAM_INLINE u32 cycles() { return 0; }
HOSTSTREAM_INLINE u64 nanoseconds() { return 0; }
HOSTSTREAM_INLINE void pause_in_full(u32 /*duration*/) {}

HOSTSTREAM_INLINE bool usable_here(bool for_gpu, u32 fork_depth) {
  check_use_on_host(for_gpu, fork_depth);
  return true;
}

HOSTSTREAM_INLINE bool bulk_copy(bool /*leads*/, void* to, const void* from, u32 bytes) {
  std::memcpy(to, from, bytes);
  return true;
}

#endif

}  // namespace hoststream::detail
