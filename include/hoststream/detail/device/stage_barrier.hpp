// Restates a stage's synchronization as a barrier, for compute-sanitizer's racecheck.
//
// Racecheck knows barriers, but not release and acquire. So from sm_90 on, an mbarrier shadows the
// atomics of staging.hpp, with two phases a round. It adds no ordering, and nobody waits at it:
// the atomics let a thread through only once it has opened. Its weights must still add up, or
// racecheck finds it closed.
#pragma once

#include <hoststream/detail/device/lanes.hpp>

namespace hoststream::detail {

struct StageBarrier {
  enum Phase : Byte { filled, emptied };

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
  __device__ static void start(u64& barrier, u32 places) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(barrier)), "r"(places * 32)
                 : "memory");
  }
  /// Racecheck orders only the threads that arrive themselves, so a place weighs a whole warp.
  __device__ static void arrive(u64& barrier, const Lanes& lanes, u32 places) {
    const u32 weight = lanes.leads() ? places * 32 - (lanes.size() - 1) : 1;
    asm volatile("mbarrier.arrive.shared.b64 _, [%0], %1;" ::"r"(at(barrier)), "r"(weight)
                 : "memory");
  }
  /// It never sleeps, since the phase has ended; but racecheck ignores a test whose result is
  /// unused.
  __device__ static void pass(u64& barrier, Phase phase) {
    asm volatile(
        "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p nanosleep.u32 0; }"
        :
        : "r"(at(barrier)), "r"(u32{phase})
        : "memory");
  }
  __device__ static void end(u64& barrier) {
    asm volatile("mbarrier.inval.shared.b64 [%0];" ::"r"(at(barrier)) : "memory");
  }
  __device__ static u32 at(u64& barrier) { return __cvta_generic_to_shared(&barrier); }
#else
  HOSTSTREAM_INLINE static void start(u64& /*barrier*/, u32 /*places*/) {}
  HOSTSTREAM_INLINE static void arrive(u64& /*barrier*/, const Lanes& /*lanes*/, u32 /*places*/) {}
  HOSTSTREAM_INLINE static void pass(u64& /*barrier*/, Phase /*phase*/) {}
  HOSTSTREAM_INLINE static void end(u64& /*barrier*/) {}
#endif
};

}  // namespace hoststream::detail
