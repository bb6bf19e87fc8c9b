// How device code keeps a channel's control memory from being reused while it is using it.
//
// A claim does that by itself, since the host counts claims. Code that touches the control memory
// without one makes a *visit*: it counts itself in at the anchor, and then looks whether the
// channel is retired. The host does the same in the other order, so one of them sees the other.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// Returns false if the control memory may belong to a later channel. `end_visit` follows anyway.
HOSTSTREAM_INLINE bool begin_visit(Anchor& anchor) {
  fetch_add<Scope::device>(anchor.unsettled, u64{1});
  // The acquire also drops what the L1 cache may have of an earlier channel in that memory.
  return (load<Scope::device, Order::acquire>(anchor.signals) & retired_bit) == 0;
}

/// The release is acquired by the host's audit, and protects what the visitor has written.
template <Order O = Order::release>
HOSTSTREAM_INLINE void end_visit(Anchor& anchor) {
  fetch_add<Scope::device, O>(anchor.unsettled, ~u64{0});
}

/// Calls `body` unless the channel is retired.
template <class Body>
HOSTSTREAM_INLINE void visit(Anchor& anchor, Body body) {
  if (begin_visit(anchor)) body();
  end_visit(anchor);
}

/// Tells the host of a mistake in the kernel, which fails the channel.
template <class AnyRing>
HOSTSTREAM_INLINE void report(const AnyRing& ring, Misuse misuse) {
  visit(*ring.anchor, [&] { store<Scope::system>(ring.status->misuse, static_cast<u64>(misuse)); });
}

}  // namespace hoststream::detail
