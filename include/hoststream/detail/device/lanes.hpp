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
  HOSTSTREAM_INLINE static constexpr bool all(bool vote) { return vote; }
  HOSTSTREAM_INLINE static constexpr u32 lane_of(u32 rank) { return rank; }
  HOSTSTREAM_INLINE static constexpr u32 from_lane(u32 value, u32 /*lane*/) { return value; }
  HOSTSTREAM_INLINE static constexpr u32 from_leader(u32 value) { return value; }
};

#ifdef __CUDA_ARCH__

/// The calling thread's bit in a mask of lanes.
__device__ __forceinline__ u32 own_lane_bit() {
  u32 bit;
  asm volatile("mov.u32 %0, %%lanemask_eq;" : "=r"(bit));
  return bit;
}

/// Zero, which ptxas can neither fold nor take for the same in all lanes.
__device__ __forceinline__ u32 opaque_zero() {
  u32 lower_lanes;
  asm("mov.u32 %0, %%lanemask_lt;" : "=r"(lower_lanes));
  return lower_lanes & own_lane_bit();
}

/// The lanes that are here. With -G, `__activemask` is one function for all its callers, whereas
/// this stays with each call.
__device__ __forceinline__ u32 active_lanes() {
  u32 mask;
  asm volatile("activemask.b32 %0;" : "=r"(mask));
  return mask;
}

/// Gives `value`, such that ptxas cannot compute with it before this place. It would keep the
/// results in registers throughout the caller's loop, and wrap atomics in code to merge them.
__device__ __forceinline__ u64 made_here(u64 value) {
  const u32 zero = own_lane_bit() & ~active_lanes();
  return value | u64{zero} << 32 | zero;
}

/// A barrier for all lanes of the warp that have not exited.
__device__ __forceinline__ void join_warp() { __syncwarp(); }

/// The threads of a warp that reached a call together and with the same target. The lowest lane is
/// their leader. A lane that is alone skips the barriers and shuffles, which take some time.
class Lanes {
 public:
  __device__ __forceinline__ static Lanes sharing(const void* target) {
    return sharing(reinterpret_cast<u64>(target));
  }
  __device__ __forceinline__ static Lanes sharing(u64 target) {
    u32 mask = active_lanes();
    if (__popc(mask) > 1) mask = __match_any_sync(mask, target);
    // The lane's bit is set already. Setting it again shows ptxas that masks differ between lanes.
    // Otherwise ptxas 12.9 and 13.0 use one lane's mask for all in a function that is not inlined,
    // although several groups can be there at once, and lanes then pass a barrier too early.
    return Lanes(mask | own_lane_bit());
  }

  /// True if no other lane is here, which is quicker to find out.
  __device__ __forceinline__ static bool alone() { return active_lanes() == own_lane_bit(); }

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
  __device__ __forceinline__ bool all(bool vote) const {
    return size() > 1 ? __all_sync(mask_, vote) != 0 : vote;
  }
  __device__ __forceinline__ u32 lane_of(u32 rank) const {
    if (mask_ == ~0U) return rank;
    u32 lane = 0;  // A binary search takes a tenth of the code of `__fns`.
    HOSTSTREAM_NO_UNROLL
    for (u32 stride = warp_lanes / 2; stride != 0; stride /= 2) {
      if (static_cast<u32>(__popc(mask_ << (warp_lanes - lane - stride))) <= rank) lane += stride;
    }
    return lane;
  }
  __device__ __forceinline__ u32 from_lane(u32 value, u32 lane) const {
    return __shfl_sync(mask_, value, lane);
  }
  __device__ __forceinline__ u32 from_leader(u32 value) const {
    return size() > 1 ? from_lane(value, __ffs(mask_) - 1) : value;
  }

 private:
  friend class Pushers;
  __device__ __forceinline__ explicit Lanes(u32 mask) : mask_(mask) {}

  u32 mask_;
};

/// The lanes that make one push. They claim in groups, but all take each turn together, so that no
/// group sits on a claim while another one waits for it.
class Pushers {
 public:
  /// Lanes with the same `target` are one group if they `may_join`, and else each is its own.
  __device__ __forceinline__ Pushers(u64 target, bool may_join)
      : here_(active_lanes()),
        group_((__match_any_sync(here_, target) & (may_join ? ~0U : 0)) | own_lane_bit()) {
    here_ |= own_lane_bit();  // See `Lanes::sharing`. Two pushes can meet in the loop of one call.
    place_ = (group_.rank() * 256 + group_.size()) * 256 + __ffs(group_.mask_) - 1;
    asm volatile("" : "+r"(place_));  // Otherwise nvcc would keep the parts in a register each.
  }

  __device__ __forceinline__ const Lanes& group() const { return group_; }
  __device__ __forceinline__ bool fill_warp() const { return here_ == ~0U; }
  __device__ __forceinline__ u32 size() const { return __byte_perm(place_, 0, 0x4441); }
  __device__ __forceinline__ u32 rank() const { return place_ >> 16; }
  __device__ __forceinline__ bool leads() const { return rank() == 0; }
  __device__ __forceinline__ void sync() const { __syncwarp(here_); }
  __device__ __forceinline__ bool all(bool vote) const { return __all_sync(here_, vote) != 0; }
  __device__ __forceinline__ u32 from_leader(u32 value) const {
    return __shfl_sync(here_, value, place_);
  }

 private:
  u32 here_;
  Lanes group_;
  u32 place_;  // A byte each for the rank, the size and the leader's lane.
};

#else

HOSTSTREAM_INLINE u32 own_lane_bit() { return 1; }
HOSTSTREAM_INLINE u64 made_here(u64 value) { return value; }
HOSTSTREAM_INLINE void join_warp() {}

struct Lanes : OneLane {
  HOSTSTREAM_INLINE static Lanes sharing(const void* /*target*/) { return {}; }
  HOSTSTREAM_INLINE static Lanes sharing(u64 /*target*/) { return {}; }
  HOSTSTREAM_INLINE static bool alone() { return true; }
  HOSTSTREAM_INLINE static Lanes without_first(u32 /*count*/) { return {}; }
};

struct Pushers : OneLane {
  HOSTSTREAM_INLINE Pushers(u64 /*target*/, bool /*may_join*/) {}
  HOSTSTREAM_INLINE static Lanes group() { return {}; }
  HOSTSTREAM_INLINE static bool fill_warp() { return false; }
};

#endif

}  // namespace hoststream::detail
