// How device code keeps from harming a later channel or feed that has taken over its anchor.
//
// On a GPU, a retired anchor rests for a second before it is reused. So a GPU thread that has just
// found its generation alive may go on to write there, as long as it does not wait in between. A
// host thread can be held up for any time, so it also counts itself in first. The host retires the
// anchor before it reads that count, so one of them sees the other.
#pragma once

#include <hoststream/detail/device/platform.hpp>

namespace hoststream::detail {

/// While one with `Counted` lives, no memory of an anchor that it has found alive is reused.
template <bool Counted = !on_gpu>
class Visitor {
 public:
  HOSTSTREAM_INLINE explicit Visitor(u64 handle) : anchor_(anchor_of(handle)) {
    if constexpr (Counted) fetch_add<Scope::device, Order::acquire>(anchor_.visitors, u64{1});
  }
  Visitor(const Visitor&) = delete;
  Visitor& operator=(const Visitor&) = delete;
  /// The release is acquired by the host's audit, and protects what the visitor has written.
  HOSTSTREAM_INLINE ~Visitor() {
    if constexpr (Counted) fetch_add<Scope::device, Order::release>(anchor_.visitors, ~u64{0});
  }

 private:
  Anchor& anchor_;
};

/// Gives the anchor's signals, or `if_gone` if it has passed to a later generation.
template <Order O = Order::relaxed>
HOSTSTREAM_INLINE u64 signals_of(u64 handle, u64 if_gone = request_bits | retired_bit) {
  const u64 signals = load<Scope::device, O>(anchor_of(handle).signals);
  return ((signals << signals_generation_shift ^ handle) & generation_bits) == 0 ? signals
                                                                                 : if_gone;
}

/// The acquire drops what the L1 cache may have of an earlier generation.
HOSTSTREAM_INLINE bool is_retired(u64 handle) {
  return (signals_of<Order::acquire>(handle) & retired_bit) != 0;
}

/// Calls `body` unless the anchor is retired. With `Counted`, it may also write a feed's control
/// memory, which does not rest.
template <bool Counted = !on_gpu, class Body>
HOSTSTREAM_INLINE void visit(u64 handle, Body body) {
  const Visitor<Counted> visitor(handle);
  if (!is_retired(handle)) body();
}

/// Tells the host of a mistake in the kernel, which fails the channel.
HOSTSTREAM_INLINE void report(u64 handle, Misuse misuse) {
  if (handle == 0) return;
  visit(handle,
        [&] { store<Scope::system>(anchor_of(handle).status->misuse, static_cast<u64>(misuse)); });
}

/// True if `handle` leads to a channel or feed of the kind wanted, or to one that is gone, so that
/// a group's threads agree whenever each asks. If it leads to another kind, the host is told, and
/// fails that.
HOSTSTREAM_INLINE bool leads_to(u64 handle, Kind wanted) {
  if (!usable_here(handle)) return false;
  Anchor& anchor = anchor_of(handle);
  if (load_cached(anchor.identity) == identity_of(wanted)) return true;
  const u64 found = load<Scope::device>(anchor.identity);
  if (found == identity_of(wanted)) return true;
  const Visitor<> visitor(handle);
  // The rest of another version's anchor is unknown.
  if (static_cast<u32>(found) == layout_version && is_retired(handle)) return true;
  store<Scope::system>(*anchor.mismatch, Mismatch::of(wanted, found >> 32).bits);
  return false;
}

}  // namespace hoststream::detail
