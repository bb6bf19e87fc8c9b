// How kernels learn of a stop, a cancel or a slice's end without flooding the link with reads.
// `handle` is that of the channel, or of a feed that has none.
#pragma once

#include <hoststream/detail/device/gate.hpp>
#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/visit.hpp>

namespace hoststream::detail {

/// A thread in a `stop_requested` loop looks at device memory this often (about 20 us) ...
inline constexpr u32 stop_look_cycles = 1U << 15;
/// ... and one thread of the whole GPU asks the host this often.
inline constexpr u64 stop_ask_nanoseconds = 10'000;

/// Passes the requests in a word just read from the host on to all other threads.
HOSTSTREAM_INLINE u64 relay_requests(u64 handle, u64 word) {
  const u64 requests = word & request_bits;
  if (requests == 0) return 0;
  visit(handle, [&] {
    if ((requests & cancel_bit) != 0) cancel_gates(handle);
    if (requests == stop_bit) store<Scope::system>(anchor_of(handle).status->stop_seen, u64{1});
    // Whoever learns of the cancel from this word finds it in the gates too.
    fetch_or<Scope::device, Order::release>(anchor_of(handle).signals, requests);
  });
  return requests;
}

/// True for the first thread to notice that `signals` is older than `max_age`.
HOSTSTREAM_INLINE bool must_ask_host(Anchor& anchor, u64 signals, u64 max_age) {
  if ((signals & cancel_bit) != 0) return false;
  if constexpr (on_gpu) {
    const u64 now = (nanoseconds() & asked_at_bits) | (signals & ~asked_at_bits);
    return now - signals >= max_age + load_cached(anchor.poll_nanoseconds) &&
           compare_exchange<Scope::device>(anchor.signals, signals, now) == signals;
  }
  return true;
}

/// Starts a slice's clock, or ends the slice if its time is up. Gives the slice bits that it has
/// set. The clock starts at a kernel's first question, so a launch that starts late still gets its
/// whole slice. No host thread takes part, so a slice ends even while all of them are blocked.
HOSTSTREAM_INLINE u64 time_slice(u64 handle, bool last) {
  HostStatus& status = *anchor_of(handle).status;
  const u64 length = load<Scope::system>(status.slice_length);
  const u64 began = load<Scope::system>(status.slice_began);
  const u64 now = steady_clock();
  if (began != 0 && now - began < length) return 0;
  const u64 bits = began == 0 ? 0 : last ? time_up_bit : slice_bits;
  visit(handle, [&] {
    store<Scope::system>(began == 0 ? status.slice_began : status.slice_ended, now);
    fetch_or<Scope::device>(anchor_of(handle).signals, bits);
  });
  return bits;
}

/// Gives the request bits and the slice bits. If `signals` is older than `max_age`, one thread of
/// the GPU asks the host. Only that thread looks at a slice's time, so the others pay nothing.
HOSTSTREAM_INLINE u64 reasons_to_leave(u64 handle, u64 signals, u64 max_age) {
  const u64 known = signals & (request_bits | slice_bits);
  if (!must_ask_host(anchor_of(handle), signals, max_age)) return known;
  const u64 word = load<Scope::system>(anchor_of(handle).status->requests);
  const u64 reasons = known | relay_requests(handle, word & ~known);
  if (reasons != 0 || (word & sliced_bit) == 0) return reasons;
  return time_slice(handle, (word & last_slice_bit) != 0);
}

/// True if a slice has ended, and another will follow.
HOSTSTREAM_INLINE constexpr bool is_pause(u64 signals) {
  return (signals & (request_bits | pause_bit)) == pause_bit;
}

/// One answer for the converged lanes, from one load.
HOSTSTREAM_INLINE bool look_for_stop(u64 handle) {
  const Lanes lanes = Lanes::sharing(handle);
  u32 leave = 0;
  if (lanes.leads()) {
    leave = reasons_to_leave(handle, signals_of<gate_acquire>(handle), stop_ask_nanoseconds) != 0
                ? 1
                : 0;
  }
  const bool stop = lanes.from_leader(leave) != 0;
  if (stop) lanes.sync();  // Each lane's `paused` then sees what the leader has seen.
  return stop;
}

}  // namespace hoststream::detail
