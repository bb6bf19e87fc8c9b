// The memory that a feed's writers and readers share. docs/protocol.md gives the ordering argument.
//
//   device memory (readers only)          host memory                        written by
//   FeedDescriptor                        FeedWords  head                    host
//   FeedCell  lock, and what it guards               tail, taken, parked     readers
//                                         data ring                          host
//
// Stop and cancel come through the control cells of the feed's channel. As there, the structs are
// never freed or reused, and data is touched only under the lock.
#pragma once

#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

inline constexpr u32 max_feed_partitions = 1024;

/// The records written so far, and whether more may follow.
struct Head {
  u64 bits;

  HOSTSTREAM_INLINE static constexpr Head open_at(u64 written) { return {written << 1}; }
  HOSTSTREAM_INLINE constexpr u64 written() const { return bits >> 1; }
  HOSTSTREAM_INLINE constexpr bool closed() const { return (bits & closed_bit) != 0; }

  static constexpr u64 closed_bit = 1;
};

/// Each side has a line of its own: polls of neighbouring words queue up behind each other.
struct FeedWords {
  alignas(line_bytes) Word head;
  alignas(line_bytes) Word tail;  ///< Records whose slots may be overwritten.
  Word taken;                     ///< Records read. The tail trails it by `lag` at most.
  Word parked;                    ///< One more than `taken`, if a reader has long waited there.
};

struct FeedCell {
  alignas(line_bytes) Word lock;  ///< 1 while a thread or a group is in `read`.
  Word head;                      ///< The last that was fetched.
  Word tail;
  Word taken;
  Word offset;  ///< `taken % slots`
};

/// Where a reader's records come from: `partitions` consecutive rings of the same shape.
struct FeedRing {
  ChannelCell* channel;
  ChannelWords* host;
  FeedCell* cell;
  FeedWords* words;
  Byte* data;
  u32 data_stride;
  u32 capacity;  ///< Records that may wait to be read.
  u32 slots;     ///< More than that, so that most reads need no system-scope fence.
  u32 partitions;
  u32 fork_depth;
  unsigned short poll_microseconds;  ///< As in the channel's Ring.
  bool for_gpu;

  HOSTSTREAM_INLINE u32 lag() const { return slots - capacity; }
  /// Brings an offset of less than two laps back into the ring.
  HOSTSTREAM_INLINE u32 wrapped(u32 offset) const {
    return offset < slots ? offset : offset - slots;
  }

  /// It keeps `partitions`, by which readers space their polls.
  HOSTSTREAM_INLINE FeedRing partition(u32 index) const {
    FeedRing ring = *this;
    ring.cell += index;
    ring.words += index;
    ring.data += u64{index} * data_stride;
    return ring;
  }
};

struct FeedDescriptor {
  alignas(line_bytes) Descriptor<FeedRing> descriptor;
};

}  // namespace hoststream::detail
