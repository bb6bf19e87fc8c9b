// The threads of one warp that make a call together.
#pragma once

#include <hoststream/detail/wire/basics.hpp>

namespace hoststream::detail {

inline constexpr u32 warp_lanes = 32;

/// Has the members of Lanes, for a thread that acts alone, as a host thread always does.
struct OneLane {
  HOSTSTREAM_INLINE static constexpr OneLane without_first(u32 /*count*/) { return {}; }
  HOSTSTREAM_INLINE static constexpr u32 size() { return 1; }
  HOSTSTREAM_INLINE static constexpr u32 rank() { return 0; }
  HOSTSTREAM_INLINE static constexpr bool leads() { return true; }
  HOSTSTREAM_INLINE static constexpr void sync() {}
  HOSTSTREAM_INLINE static constexpr u32 lane_of(u32 rank) { return rank; }
  HOSTSTREAM_INLINE static constexpr u32 from_lane(u32 value, u32 /*lane*/) { return value; }
  HOSTSTREAM_INLINE static constexpr u32 from_leader(u32 value) { return value; }
};

#ifdef __CUDA_ARCH__

/// The calling thread's bit in a mask of lanes.
__device__ __forceinline__ u32 own_lane_bit() {
  u32 bit;
  asm("mov.u32 %0, %%lanemask_eq;" : "=r"(bit));
  return bit;
}

/// Zero, which ptxas can neither fold nor take for the same in all lanes.
__device__ __forceinline__ u32 opaque_zero() {
  u32 lower_lanes;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower_lanes));
  return lower_lanes & own_lane_bit();
}

/// A barrier for all lanes of the warp that have not exited.
__device__ __forceinline__ void join_warp() { __syncwarp(); }

/// The threads of a warp that reached a call together and with the same target. The lowest lane is
/// their leader. A lane that is alone skips the barriers and shuffles, which take some time.
class Lanes {
 public:
  __device__ __forceinline__ static Lanes sharing(const void* target) {
    u32 mask = active();
    if (__popc(mask) > 1) mask = __match_any_sync(mask, reinterpret_cast<u64>(target));
    // The lane's bit is set already. Setting it again shows ptxas that masks differ between lanes.
    // Otherwise ptxas 12.9 and 13.0 use one lane's mask for all in a function that is not inlined,
    // although several groups can be there at once, and lanes then pass a barrier too early.
    return Lanes(mask | own_lane_bit());
  }

  /// True if no other lane is here, which is quicker to find out.
  __device__ __forceinline__ static bool alone() { return active() == own_lane_bit(); }

  /// True if these are all the lanes that are here.
  __device__ __forceinline__ bool are_all_here() const { return mask_ == active(); }

  /// Splits the lanes into groups of at most `most`, which is a power of two. All must call it.
  __device__ __forceinline__ Lanes at_most(u32 most) const {
    if (size() <= most) return *this;
    return Lanes(__match_any_sync(mask_, rank() & (0 - most)) | own_lane_bit());
  }
  /// Those that remain when the first `count` have left. Only they may use the result.
  __device__ __forceinline__ Lanes without_first(u32 count) const {
    return Lanes(mask_ & ~0U << lane_of(count));
  }

  __device__ __forceinline__ u32 size() const { return __popc(mask_); }
  __device__ __forceinline__ u32 rank() const { return __popc(mask_ & (own_lane_bit() - 1)); }
  __device__ __forceinline__ bool leads() const { return (mask_ & (own_lane_bit() - 1)) == 0; }
  /// A barrier that also orders the lanes' memory accesses.
  __device__ __forceinline__ void sync() const {
    if (size() > 1) __syncwarp(mask_);
  }
  __device__ __forceinline__ u32 lane_of(u32 rank) const {
    return mask_ == ~0U ? rank : __fns(mask_, 0, rank + 1);
  }
  __device__ __forceinline__ u32 from_lane(u32 value, u32 lane) const {
    return __shfl_sync(mask_, value, lane);
  }
  __device__ __forceinline__ u32 from_leader(u32 value) const {
    return size() > 1 ? from_lane(value, __ffs(mask_) - 1) : value;
  }

 private:
  __device__ __forceinline__ explicit Lanes(u32 mask) : mask_(mask) {}

  /// With -G, `__activemask` is one function for all its callers. This stays with each call.
  __device__ __forceinline__ static u32 active() {
    u32 mask;
    asm volatile("activemask.b32 %0;" : "=r"(mask));
    return mask;
  }

  u32 mask_;
};

#else

HOSTSTREAM_INLINE u32 own_lane_bit() { return 1; }
HOSTSTREAM_INLINE void join_warp() {}

struct Lanes : OneLane {
  HOSTSTREAM_INLINE static Lanes sharing(const void* /*target*/) { return {}; }
  HOSTSTREAM_INLINE static bool alone() { return true; }
  HOSTSTREAM_INLINE static bool are_all_here() { return true; }
  HOSTSTREAM_INLINE static Lanes at_most(u32 /*most*/) { return {}; }
  HOSTSTREAM_INLINE static Lanes without_first(u32 /*count*/) { return {}; }
};

#endif

}  // namespace hoststream::detail
