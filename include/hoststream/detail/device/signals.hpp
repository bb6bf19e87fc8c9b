// How producers learn of a stop or a cancel without flooding the link with reads.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// A thread in a `stop_requested` loop looks at device memory this often (about 20 us) ...
inline constexpr u32 stop_look_cycles = 1U << 15;
/// ... and one thread of the whole GPU asks the host this often.
inline constexpr u64 stop_ask_nanoseconds = 10'000;
/// A kernel that only pushes still learns of a cancel, this much later.
inline constexpr u64 push_ask_nanoseconds = 1'000'000;

/// Passes requests just read from the host on to all other producers.
template <class AnyRing>
HOSTSTREAM_INLINE u64 relay_requests(const AnyRing& ring, u64 requests) {
  if (requests != 0) fetch_or<Scope::device>(ring.anchor->signals, requests);
  return requests;
}

/// Returns the request bits. If `signals` is older than `max_age`, the first thread to notice asks
/// the host.
template <class AnyRing>
HOSTSTREAM_INLINE u64 current_requests(const AnyRing& ring, u64 signals, u64 max_age) {
  const u64 known = signals & request_bits;
  if ((known & cancel_bit) != 0) return known;
  if constexpr (on_gpu) {
    const u64 now = (nanoseconds() & ~signal_bits) | (signals & signal_bits);
    max_age += ring.poll_microseconds * 1000;
    if (now - signals < max_age || !replace<Scope::device>(ring.anchor->signals, signals, now)) {
      return known;
    }
  }
  const u64 requests = load<Scope::system>(ring.status->requests);
  return requests == known ? known : known | relay_requests(ring, requests);
}

/// One answer for the converged lanes, from one load.
HOSTSTREAM_INLINE bool look_for_stop(const Ring& ring) {
  const Lanes lanes = Lanes::sharing(ring.anchor);
  u64 requests = 0;
  if (lanes.leads()) {
    const u64 signals = load<Scope::device>(ring.anchor->signals);
    requests = current_requests(ring, signals, stop_ask_nanoseconds);
  }
  return lanes.from_leader(static_cast<u32>(requests)) != 0;
}

}  // namespace hoststream::detail
