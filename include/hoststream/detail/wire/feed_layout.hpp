// The memory that a feed's writers and readers share. docs/protocol.md gives the ordering argument.
//
//   device memory (readers only)          host memory                            written by
//   FeedAnchor                            FeedHostControl  heads                 host
//   FeedDeviceControl  lock, and                           tail, taken, parked   readers
//                      what it guards     data ring                              host
//
// Stop and cancel come through the anchor and the HostStatus of the feed's channel, or through its
// own if it has none. The *control memory*, which is the two other structs, may go to a later feed
// at once. It is written only under the lock, and never freed, so a late reader may still read it.
#pragma once

#include <hoststream/detail/wire/anchor.hpp>

namespace hoststream::detail {

inline constexpr u32 max_feed_partitions = 1024;

/// A record of up to this size also travels with the head, which saves the reader a second read.
inline constexpr u32 max_carried_bytes = 8;

/// Says how many records have been written, modulo 2^31, and whether more may follow. Its upper
/// half carries one half of the newest record. A second such word carries the other half, and
/// belongs to the first if it has the same count.
struct Head {
  u64 bits;

  HOSTSTREAM_INLINE static constexpr Head open_at(u64 written, u32 carried) {
    return {u64{carried} << 32 | static_cast<u32>(written << 1)};
  }
  /// How many records were written after the first `taken`. A feed holds 2^30 at most.
  HOSTSTREAM_INLINE constexpr u32 beyond(u64 taken) const {
    return static_cast<u32>(bits - (taken << 1)) >> 1;
  }
  HOSTSTREAM_INLINE constexpr bool closed() const { return (bits & closed_bit) != 0; }
  HOSTSTREAM_INLINE constexpr u32 carried() const { return static_cast<u32>(bits >> 32); }

  static constexpr u64 closed_bit = 1;
};

/// Each side has a line of its own: polls of neighbouring words queue up behind each other.
struct FeedHostControl {
  alignas(line_bytes) Word heads[2];  // NOLINT(modernize-avoid-c-arrays): NVRTC has no std::array
  alignas(line_bytes) Word tail;      ///< Records whose slots may be overwritten.
  Word taken;                         ///< Records read. The tail trails it by `lag` at most.
  Word parked;                        ///< One more than `taken`, if a reader has long waited there.
};

struct FeedDeviceControl {
  alignas(line_bytes) Word lock;  ///< FeedRing::unlocked, or FeedRing::locked during a `read`.
  Word head;                      ///< The last that was fetched.
  Word tail;
  Word taken;
  Word offset;  ///< `taken % slots`
  /// When a `read_for` began to wait that a slice's end has interrupted, or 0. Its low bits are
  /// those of `taken` at that time. It is written under a visit, and not under the lock.
  Word waiting_since;
};

/// Where a reader's records come from: `partitions` consecutive rings of the same shape.
struct FeedRing {
  u64 owner;   ///< The handle that has the requests.
  u64 handle;  ///< The feed's own, for all partitions.
  FeedDeviceControl* device;
  FeedHostControl* host;
  Byte* data;
  u32 data_stride;
  u32 capacity;  ///< Records that may wait to be read.
  u32 slots;     ///< More than that, so that most reads need no system-scope fence.
  u32 partitions;

  /// The value of a free lock. No other feed has it, so a late reader cannot take a later one's.
  HOSTSTREAM_INLINE u64 unlocked() const { return handle; }
  HOSTSTREAM_INLINE u64 locked() const { return ~handle; }
  HOSTSTREAM_INLINE u32 lag() const { return slots - capacity; }
  /// Brings an offset of less than two laps back into the ring.
  HOSTSTREAM_INLINE u32 wrapped(u32 offset) const {
    return offset < slots ? offset : offset - slots;
  }

  /// It keeps `partitions`, by which readers space their polls.
  HOSTSTREAM_INLINE FeedRing partition(u32 index) const {
    FeedRing ring = *this;
    ring.device += index;
    ring.host += index;
    ring.data += u64{index} * data_stride;
    return ring;
  }
};

/// A feed's handle has a number in its spare bits: 0 for all partitions, else the index + 1.
HOSTSTREAM_INLINE constexpr u64 with_feed_partition(u64 handle, u32 index) {
  return handle | u64{(index + 1) / 128} << 48 | (index + 1) % 128 << 1;
}
HOSTSTREAM_INLINE constexpr u32 chosen_feed_partition(u64 handle) {
  return (handle >> 48) % 16 * 128 + (handle >> 1) % 128;
}

struct alignas(line_bytes) FeedAnchor : Anchor {
  FeedRing ring;
};

}  // namespace hoststream::detail
