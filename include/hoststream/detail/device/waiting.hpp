// How a GPU thread waits without splitting its warp. docs/protocol.md explains why that matters.
//
// A thread *yields* when it sleeps, or when it runs the YIELD instruction that ptxas puts into code
// that polls memory. Lanes that were waiting for it at the end of an `if` then go on alone, and the
// two parts run the rest of the kernel apart. So a waiting thread *holds* its warp: it spins
// without yielding. Every such wait has something that ends the holding, so nothing here affects
// correctness.
#pragma once

#include <hoststream/detail/device/platform.hpp>

namespace hoststream::detail {

/// Only these compilers are known to leave YIELD out of `repeat_until`, and only from sm_90 on.
#if !defined(__CUDA_ARCH__) || \
    (__CUDA_ARCH__ >= 900 &&   \
     (__CUDACC_VER_MAJOR__ == 13 || (__CUDACC_VER_MAJOR__ == 12 && __CUDACC_VER_MINOR__ == 9)))
inline constexpr bool every_loop_yields = false;
#else
inline constexpr bool every_loop_yields = true;
#endif

/// Always true, but ptxas cannot tell, nor move the test. It would take centuries to fail.
HOSTSTREAM_INLINE bool opaque_true() {
  u32 high = 0;
#ifdef __CUDA_ARCH__
  asm volatile("mov.u32 %0, %%clock_hi;" : "=r"(high)::"memory");
#endif
  return high != ~0U;
}

/// Gives `value` by way of local memory, where ptxas loses track of where it came from.
HOSTSTREAM_INLINE u32 untraced(u32 value) {
#ifdef __CUDA_ARCH__
  asm volatile("{ .local .b8 byte; st.local.b8 [byte], %0; ld.local.lu.u8 %0, [byte]; }"
               : "+r"(value)::"memory");
#endif
  return value;
}

/// Calls `attempt` until it returns true, and yields only if `attempt` sleeps.
///
/// ptxas yields in a loop that polls only if it can see that a polled value decides whether the
/// loop ends, or decides the last branch before the loop.
template <class Attempt>
HOSTSTREAM_INLINE void repeat_until(Attempt attempt) {
  if (!opaque_true()) return;
  HOSTSTREAM_NO_UNROLL
  while (untraced(attempt() ? 1 : 0) == 0) {
  }
}

/// Lets about `duration` nanoseconds pass, in which other lanes run unless it `holds` its warp.
HOSTSTREAM_INLINE void pass_time(u32 duration, bool holds) {
  holds&& on_gpu ? spin(duration) : pause(duration);
}

}  // namespace hoststream::detail
