// The host's half of the feed protocol: finding room, and publishing what was written there.
// The reader's half is include/hoststream/detail/device/feed_protocol.hpp.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>

namespace hoststream::detail {

inline Head head_of(const FeedHostControl& control) { return {load<Scope::system>(control.head)}; }

/// Never more than a `head_of` that follows.
inline u64 taken_of(const FeedHostControl& control) {
  return load<Scope::system, Order::acquire>(control.taken);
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

/// Returns false if the feed has been closed. One thread at a time calls it.
inline bool publish_until(FeedHostControl& control, u64 before, u64 written) {
  // Acquired in `await_records`; protects the records and all that was written before them.
  return replace<Scope::system, Order::release>(control.head, Head::open_at(before).bits,
                                                Head::open_at(written).bits);
}

inline void close_head(FeedHostControl& control) {
  fetch_or<Scope::system, Order::release>(control.head, Head::closed_bit);
}

}  // namespace hoststream::detail
