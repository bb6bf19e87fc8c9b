// The host's half of the feed protocol: finding room, and publishing what was written there.
// The reader's half is include/hoststream/detail/device/feed_protocol.hpp.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>

namespace hoststream::detail {

inline Head head_of(const FeedHostControl& control) {
  return {load<Scope::system, Order::acquire>(control.heads[0])};
}

/// Never more than a `written_of` that follows.
inline u64 taken_of(const FeedHostControl& control) {
  return load<Scope::system, Order::acquire>(control.taken);
}

/// The head has only the low bits of this count, and the records taken supply the others.
inline u64 written_of(const FeedHostControl& control) {
  while (true) {
    const u64 taken = taken_of(control);
    const u32 beyond = head_of(control).beyond(taken);
    if (taken_of(control) - taken < 1U << 30) return taken + beyond;
  }
}

inline u64 tail_of(const FeedHostControl& control) {
  // Acquires the release in `release_slots`: the readers' loads precede our stores.
  return load<Scope::system, Order::acquire>(control.tail);
}

/// How many records may have been written in all. The tail makes that safe; `taken` makes it the
/// same however far the tail lags.
inline u64 writable_until(const FeedRing& ring) {
  const u64 within_capacity = taken_of(*ring.host) + ring.capacity;
  return smaller(within_capacity, tail_of(*ring.host) + ring.slots);
}

/// `newest` is the start of the last record written. Returns false if the feed has been closed. One
/// thread at a time calls it.
inline bool publish_until(FeedHostControl& control, u64 written, u64 newest) {
  const Head before = head_of(control);
  if (before.closed()) return false;
  store<Scope::system>(control.heads[1], Head::open_at(written, newest >> 32).bits);
  // Acquired in `look_for_records`; protects the records and all that was written before them.
  return compare_exchange<Scope::system, Order::release>(
             control.heads[0], before.bits, Head::open_at(written, newest).bits) == before.bits;
}

inline void close_head(FeedHostControl& control) {
  fetch_or<Scope::system, Order::release>(control.heads[0], Head::closed_bit);
}

/// Undoes `close_head`. No reader may have seen the closed head.
inline void reopen_head(FeedHostControl& control) {
  const Head closed = head_of(control);
  compare_exchange<Scope::system, Order::release>(control.heads[0], closed.bits,
                                                  closed.bits & ~Head::closed_bit);
}

}  // namespace hoststream::detail
