// A user's group, with the members that the protocol asks of converged lanes.
#pragma once

#include <hoststream/detail/platform.hpp>

namespace hoststream::detail {

template <class Group>
class Members {
 public:
  HOSTSTREAM_INLINE explicit Members(const Group& group) : group_(group) {}

  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE u32 size() const { return static_cast<u32>(group_.size()); }
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE u32 rank() const { return static_cast<u32>(group_.thread_rank()); }
  HOSTSTREAM_INLINE bool leads() const { return rank() == 0; }
  HOSTSTREAM_EITHER_SIDE
  HOSTSTREAM_INLINE void sync() const { group_.sync(); }

  /// Also a barrier. Groups are told apart by their members, as in `agree`.
  HOSTSTREAM_EITHER_SIDE
  template <class Value>
  HOSTSTREAM_INLINE Value from_leader(Value value) const {
    sync();
    if constexpr (requires { group_.shfl(u64{value}, 0); }) {
      return static_cast<Value>(group_.shfl(u64{value}, 0));
    } else {
      static_assert(
          requires { group_.group_dim(); } && !requires { group_.is_valid(); },
          "this takes a block, a tile, a coalesced group or SingleThread");
      return static_cast<Value>(from_block_leader(leads(), value));
    }
  }

 private:
  const Group& group_;
};

}  // namespace hoststream::detail
