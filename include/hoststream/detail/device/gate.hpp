// How a producer finds its partition, and moves its gate.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/waiting.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// The orders with which the host's release of the limit is handed on through the gate. An acquire
/// would empty a GPU's L1 cache, so there the stores follow only because they depend on the values.
inline constexpr Order gate_acquire = on_gpu ? Order::relaxed : Order::acquire;
inline constexpr Order gate_release = on_gpu ? Order::relaxed : Order::release;

HOSTSTREAM_INLINE ChannelAnchor& channel_anchor(u64 handle) {
  return static_cast<ChannelAnchor&>(anchor_of(handle));
}
HOSTSTREAM_INLINE DeviceControl* controls_of(u64 handle) {
  return reinterpret_cast<DeviceControl*>(&channel_anchor(handle) + 1);
}
/// The most records in one claim: the ring's capacity, or `max_claim` if that is less.
HOSTSTREAM_INLINE constexpr u32 largest_claim(u64 handle) {
  return 1U << (handle >> handle_claim_shift) % 16;
}
/// A handle with which all push to this partition. `handle` must not have another one.
HOSTSTREAM_INLINE constexpr u64 with_partition(u64 handle, u32 index) {
  return (handle & ~handle_spreads) | index << 1;
}
/// The partition to which the block, or the host thread, with the index `producer` pushes.
HOSTSTREAM_INLINE u32 partition_index(u64 handle, u32 producer) {
  if ((handle & handle_spreads) == 0) return static_cast<u32>(handle) / 2 % max_partitions;
  return partition_of(producer, load_cached(channel_anchor(handle).spread));
}

/// One partition, as a producer has it.
struct Target {
  HOSTSTREAM_INLINE explicit Target(u64 given, u32 producer = 0)
      : handle(made_here(given)),
        control(held(controls_of(handle) + partition_index(handle, producer))),
        high(ticket(given)) {}

  u64 handle;  ///< For all that is worked out before the claim.
  DeviceControl* control;
  u32 high;  ///< The handle's upper half, which needs no register if it is a kernel's argument.
};

HOSTSTREAM_INLINE Cursor load_gate(const DeviceControl& control) {
  return load<Scope::device, gate_acquire>(control.gate);
}

/// Copies the host's limit to the gate. If another producer moves it meanwhile, that one's copy
/// stands, so the gate never goes back.
HOSTSTREAM_INLINE void move_gate(DeviceControl& control, const HostControl& host) {
  const Cursor seen = load_gate(control);
  if ((seen & (gate_cancelled | gate_frozen)) != 0) return;
  // Acquires the release in `release_until`: the host's reads of the ring precede our writes.
  const Cursor limit = load<Scope::system, gate_acquire>(host.limit);
  compare_exchange<Scope::device, gate_release>(control.gate, seen, limit);
}

/// Makes every later push to a channel fail. A feed has no gates.
HOSTSTREAM_INLINE void cancel_gates(u64 handle) {
  u32 left = anchor_of(handle).partitions;
  repeat_until([&] {
    if (left != 0) fetch_or<Scope::device>(controls_of(handle)[--left].gate, gate_cancelled);
    return left == 0;
  });
}

}  // namespace hoststream::detail
