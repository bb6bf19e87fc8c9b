// Pushes a log's message with the steps of Writer::push, less those that a log never needs.
//
// All of it must be inlined. ptxas makes any other function yield if it reads a shared word, and a
// lane that has yielded does not run again while the rest of its warp hangs in a loop.
#pragma once

#include <hoststream/detail/device/publish.hpp>

namespace hoststream::detail {

/// What one call keeps on the stack.
template <u32 Bytes>
struct EntryFrame {
  alignas(MessageUnit) Byte message[(units_of_message(Bytes) - 1) * sizeof(MessageUnit)];
};

/// Sends the first `size` bytes of the frame's message. Each of `lanes` sends its own, or none.
template <u32 Bytes>
HOSTSTREAM_INLINE void push_entry(u64 handle, const Lanes& lanes, const EntryFrame<Bytes>& frame,
                                  u32 size) {
  if (!leads_to(handle, 0)) return;
  if ((handle & (handle_drops | handle_spreads)) != 0 || largest_claim(handle) < max_claim) {
    return report(handle, Misuse::not_a_log);
  }
  const Visitor<> visitor(handle);
  const u32 units = units_of_message(size);
  const auto write = [&](const Claim& made, u32 start) {
    if constexpr (on_gpu) {
      // Whole units take far less code than `store_message`, and the host ignores their excess.
      auto* const to = reinterpret_cast<MessageUnit*>(slot<MessageUnit>(made.ring(), start));
      to[0] = MessageUnit{{size}};
      HOSTSTREAM_NO_UNROLL
      for (u32 next = 0; next != units - 1; ++next) {
        MessageUnit unit;
        memcpy(&unit, frame.message + next * sizeof unit, sizeof unit);
        to[next + 1] = unit;
      }
    } else {
      store_message(made.ring(), start, OneLane{}, Message(frame.message, size));
    }
  };
  Demand demand{units, 1, sizeof(MessageUnit), lanes.size() < warp_lanes};
  demand.may_drop = false;
  publish(Target(handle), OneLane{}, demand, units, write);
#ifdef __CUDA_ARCH__
  __threadfence_system();  // The entry has crossed the link before the next statement can fault.
#endif
}

}  // namespace hoststream::detail
