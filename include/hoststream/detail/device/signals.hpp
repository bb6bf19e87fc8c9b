// How producers learn of a stop, a cancel or a slice's end without flooding the link with reads.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/device/visit.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// A thread in a `stop_requested` loop looks at device memory this often (about 20 us) ...
inline constexpr u32 stop_look_cycles = 1U << 15;
/// ... and one thread of the whole GPU asks the host this often.
inline constexpr u64 stop_ask_nanoseconds = 10'000;
/// A kernel that only pushes still learns of a cancel, this much later.
inline constexpr u64 push_ask_nanoseconds = 1'000'000;

/// Passes the requests in a word just read from the host on to all other producers.
template <class AnyRing>
HOSTSTREAM_INLINE u64 relay_requests(const AnyRing& ring, u64 word) {
  const u64 requests = word & request_bits;
  if (requests != 0) fetch_or<Scope::device>(ring.anchor->signals, requests);
  return requests;
}

/// True for the first thread to notice that `signals` is older than `max_age`.
template <bool InPush, class AnyRing>
HOSTSTREAM_INLINE bool must_ask_host(const AnyRing& ring, u64 signals, u64 max_age) {
  if ((signals & cancel_bit) != 0) return false;
  if constexpr (on_gpu) {
    const u64 now = (nanoseconds() & ~signal_bits) | (signals & signal_bits);
    max_age += ring.poll_microseconds * 1000;
    const bool due = now - signals >= max_age || (!InPush && (signals & asked_by_push_bit) != 0);
    return due &&
           replace<Scope::device>(ring.anchor->signals, signals,
                                  InPush ? now | asked_by_push_bit : now & ~asked_by_push_bit);
  }
  return true;
}

/// Keeps the device's copy of the requests no older than `max_age`.
template <class AnyRing>
HOSTSTREAM_INLINE void refresh_requests(const AnyRing& ring, u64 signals, u64 max_age) {
  if (must_ask_host<true>(ring, signals, max_age)) {
    relay_requests(ring, load<Scope::system>(ring.status->requests) & ~signals);
  }
}

/// Starts a slice's clock, or ends the slice if its time is up. Gives the slice bits that it has
/// set. The clock starts at a kernel's first question, so a launch that starts late still gets its
/// whole slice. No host thread takes part, so a slice ends even while all of them are blocked.
template <class AnyRing>
HOSTSTREAM_INLINE u64 time_slice(const AnyRing& ring, bool last) {
  HostStatus& status = *ring.status;
  const u64 length = load<Scope::system>(status.slice_length);
  const u64 began = load<Scope::system>(status.slice_began);
  const u64 now = steady_clock();
  if (began != 0 && now - began < length) return 0;
  const u64 bits = began == 0 ? 0 : last ? time_up_bit : slice_bits;
  visit(*ring.anchor, [&] {
    store<Scope::system>(began == 0 ? status.slice_began : status.slice_ended, now);
    fetch_or<Scope::device>(ring.anchor->signals, bits);
  });
  return bits;
}

/// Gives the request bits and the slice bits. If `signals` is older than `max_age`, one thread of
/// the GPU asks the host. Only that thread looks at a slice's time, so the others pay nothing.
template <class AnyRing>
HOSTSTREAM_INLINE u64 reasons_to_leave(const AnyRing& ring, u64 signals, u64 max_age) {
  const u64 known = signals & (request_bits | slice_bits);
  if (!must_ask_host<false>(ring, signals, max_age)) return known;
  const u64 word = load<Scope::system>(ring.status->requests);
  const u64 reasons = known | relay_requests(ring, word & ~known);
  if (reasons != 0 || (word & sliced_bit) == 0) return reasons;
  return time_slice(ring, (word & last_slice_bit) != 0);
}

/// True if a slice has ended, and another will follow.
HOSTSTREAM_INLINE constexpr bool is_pause(u64 signals) {
  return (signals & (request_bits | pause_bit)) == pause_bit;
}

/// One answer for the converged lanes, from one load.
HOSTSTREAM_INLINE bool look_for_stop(const Ring& ring) {
  const Lanes lanes = Lanes::sharing(ring.anchor);
  u32 leave = 0;
  if (lanes.leads()) {
    const u64 signals = load<Scope::device>(ring.anchor->signals);
    leave = reasons_to_leave(ring, signals, stop_ask_nanoseconds) != 0 ? 1 : 0;
  }
  const bool stop = lanes.from_leader(leave) != 0;
  if (stop) lanes.sync();  // Each lane's `paused` then sees what the leader has seen.
  return stop;
}

}  // namespace hoststream::detail
