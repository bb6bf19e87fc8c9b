// A user's group of threads, with the members that the protocol asks of Lanes.
//
// Groups are told apart by their members, which spares every user the time that
// <cooperative_groups.h> takes to compile.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/device/visit.hpp>

namespace hoststream::detail {

template <class Group>
HOSTSTREAM_HOST_DEVICE const Group& some();

/// Defines `name<Group>`, which is true if the group has this call.
#define HOSTSTREAM_DETECT(name, call)  \
  template <class Group, class = void> \
  inline constexpr bool name = false;  \
  template <class Group>               \
  inline constexpr bool name<Group, decltype(void(some<Group>().call))> = true

HOSTSTREAM_DETECT(has_any, any(true));
HOSTSTREAM_DETECT(has_shfl, shfl(u64{0}, 0));
HOSTSTREAM_DETECT(has_group_dim, group_dim());
HOSTSTREAM_DETECT(is_in_one_warp, ballot(true));
HOSTSTREAM_DETECT(is_grid, is_valid());
HOSTSTREAM_DETECT(spans_blocks, block_rank());
#undef HOSTSTREAM_DETECT

template <class Group>
inline constexpr bool is_block = has_group_dim<Group> && !is_grid<Group>;

/// The group itself, or a copy that the compiler cannot take for the same in all lanes. A coalesced
/// group holds a mask of lanes, which needs the same cure as that of `Lanes::sharing`.
HOSTSTREAM_EITHER_SIDE
template <class Group>
HOSTSTREAM_INLINE decltype(auto) for_each_lane(const Group& group) {
#ifdef __CUDA_ARCH__
  if constexpr (is_in_one_warp<Group> && __is_trivially_constructible(Group, const Group&) &&
                sizeof(Group) % 4 == 0) {
    u32 words[sizeof(Group) / 4];
    memcpy(words, static_cast<const void*>(&group), sizeof words);
    HOSTSTREAM_UNROLL
    for (u32& word : words) word |= opaque_zero();
    Group copy = group;
    memcpy(static_cast<void*>(&copy), words, sizeof words);
    return copy;
  } else
#endif
  {
    return group;
  }
}

template <class Group>
class Members {
 public:
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE explicit Members(const Group& group) : group_(for_each_lane(group)) {}

  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE u32 size() const { return static_cast<u32>(group_.size()); }
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE u32 rank() const { return static_cast<u32>(group_.thread_rank()); }
  HOSTSTREAM_INLINE bool leads() const { return rank() == 0; }
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE void sync() const {
    // With -G, a warp that comes to the barrier of <cooperative_groups.h> in parts also leaves it
    // in parts, and one part can then pass the next barrier without the other. So it meets first.
    if constexpr (is_block<Group> || spans_blocks<Group>) join_warp();
    group_.sync();
  }

  /// A barrier, for a `vote` that only the leader can deny.
  HOSTSTREAM_INLINE bool all(bool vote) const { return from_leader(vote); }

  /// A barrier for work that is shared out by rank. If a member has left the kernel, its share
  /// would be missing, so this fails the channel and returns false.
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE bool gather(u64 handle) const {
    u32 present = size();
    if constexpr (on_gpu && is_block<Group>) {
      present = count_in_block(true);
    } else {
      sync();
      if constexpr (on_gpu && is_in_one_warp<Group>) present = count_bits(group_.ballot(true));
    }
    if (present == size()) return true;
    report(handle, Misuse::incomplete_group);
    return false;
  }

  /// Also a barrier.
  HOSTSTREAM_EITHER_SIDE
  template <class Value>
  HOSTSTREAM_INLINE Value from_leader(Value value) const {
    sync();
    if constexpr (has_shfl<Group>) {
      return static_cast<Value>(group_.shfl(u64{value}, 0));
    } else {
      static_assert(is_block<Group>,
                    "this takes a block, a tile, a coalesced group or SingleThread");
      return static_cast<Value>(from_block_leader(leads(), value));
    }
  }

  /// True for all members if `vote` is true for one.
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE bool any(bool vote, u64 handle) const {
    if constexpr (has_any<Group>) {
      return group_.any(vote);
    } else if constexpr (is_grid<Group>) {  // It has no vote of its own, so it gets a bit.
      const u64 bit = u64{1} << (launch_number() % 64);
      Word& votes = anchor_of(handle).grid_votes;
      // A retired anchor still takes votes, since the threads may see that happen at different
      // times.
      const auto reused = [&] { return signals_of(handle, ~u64{0}) == ~u64{0}; };
      if (vote && Lanes::sharing(handle).leads() && !reused()) {
        fetch_or<Scope::device, Order::acquire>(votes, bit);
        if (reused())
          compare_exchange<Scope::device>(votes, bit, u64{0});  // It came just too late.
      }
      sync();
      const bool agreed = (load<Scope::device>(votes) & bit) != 0 || reused();
      sync();  // Keeps the next vote from overtaking a slow reader of this one.
      return agreed;
    } else {
      static_assert(is_block<Group>,
                    "stop_requested takes a block, a tile, a coalesced group or a grid");
      return count_in_block(vote) != 0;
    }
  }

 private:
  decltype(for_each_lane(some<Group>())) group_;
};

}  // namespace hoststream::detail
