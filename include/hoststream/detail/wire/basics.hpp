// Types and macros for the device headers, which use no standard header so that NVRTC takes them.
#pragma once

#include <hoststream/portable.hpp>

#ifdef __CUDACC__
#define HOSTSTREAM_INLINE __host__ __device__ __forceinline__
#else
#define HOSTSTREAM_INLINE inline
#endif

// Put before a template whose argument may be callable on one side only, as a group is.
#if defined(__CUDACC__) && !defined(__clang__)
#define HOSTSTREAM_EITHER_SIDE _Pragma("nv_exec_check_disable")
#else
#define HOSTSTREAM_EITHER_SIDE
#endif

#ifdef __CUDA_ARCH__
#define HOSTSTREAM_UNROLL _Pragma("unroll")
#define HOSTSTREAM_NO_UNROLL _Pragma("unroll 1")
#else
#define HOSTSTREAM_UNROLL
#define HOSTSTREAM_NO_UNROLL
#endif

namespace hoststream::detail {

using u32 = unsigned;
using u64 = unsigned long long;
using Byte = unsigned char;

/// Which threads an atomic operation synchronizes with.
enum class Scope : Byte { block, device, system };
enum class Order : Byte { relaxed, acquire, release, acq_rel };

struct WordPair {
  u64 first;
  u64 second;
};

template <class T>
HOSTSTREAM_INLINE constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

/// Gives the upper half of a product.
HOSTSTREAM_INLINE u32 upper_product(u32 a, u32 b) {
#ifdef __CUDA_ARCH__
  return __umulhi(a, b);
#else
  return static_cast<u32>(u64{a} * b >> 32);
#endif
}

/// Unlike `&&`, this evaluates all conditions, and so needs no branch.
template <class... Conditions>
HOSTSTREAM_INLINE constexpr bool all_true(Conditions... conditions) {
  return (static_cast<u32>(conditions) & ...) != 0;
}

/// True if wrapping counter `a` has not passed `b`. They must be less than 2^31 apart.
HOSTSTREAM_INLINE constexpr bool not_after(u32 a, u32 b) { return static_cast<int>(b - a) >= 0; }

}  // namespace hoststream::detail
