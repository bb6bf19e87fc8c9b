// What channels and feeds have in common: the anchor that a handle points to, and the words by
// which the host and the kernels signal to each other.
//
// An anchor is never freed. Once it is retired it rests, and then goes to a later channel or feed
// of the same shape with the next *generation*. A handle names both: see visit.hpp.
#pragma once

#include <hoststream/detail/wire/shared.hpp>

namespace hoststream::detail {

/// Raised whenever device code built from older headers could misread the structs of this folder.
inline constexpr u32 layout_version = 6;
inline constexpr u32 line_bytes = 128;
inline constexpr u32 max_record_bytes = 4096;

using Word = Shared<u64>;

/// Bits of HostStatus::requests and Anchor::signals. They are never cleared.
inline constexpr u64 stop_bit = 1;
inline constexpr u64 cancel_bit = 2;
inline constexpr u64 request_bits = stop_bit | cancel_bit;
/// In Anchor::signals alone: the memory is about to go to a later channel or feed.
inline constexpr u64 retired_bit = 4;
/// In HostStatus::requests alone: a Resident launches the kernel in slices, and this is the last.
inline constexpr u64 sliced_bit = 16;
inline constexpr u64 last_slice_bit = 32;

/// In Anchor::signals, the time at which the host was last asked. Above it stand the handle's
/// generation bits, moved down by this many.
inline constexpr u32 signals_generation_shift = 8;
inline constexpr u64 asked_at_bits = (u64{1} << 45) - 128;

/// Bits of Anchor::signals that are cleared before each slice. The first says that the slice's time
/// is up. The second comes with it if another slice will follow.
inline constexpr u64 time_up_bit = u64{1} << 56;
inline constexpr u64 pause_bit = u64{1} << 57;
inline constexpr u64 slice_bits = time_up_bit | pause_bit;

/// Mistakes in a kernel that would lose records or corrupt them, and therefore fail the channel.
enum class Misuse : Byte { none, incomplete_group, stage_not_shared, triton_cluster, not_a_log };

struct HostStatus {
  alignas(64) Word requests;
  Word slice_length;          ///< In nanoseconds.
  alignas(64) Word mismatch;  ///< A Mismatch.
  Word too_long;              ///< The size of a message that was refused.
  Word stop_seen;             ///< 1 once a kernel has learnt of a stop that is no cancel.
  Word misuse;                ///< A Misuse.
  /// When a slice first asked whether to leave, and when it was told to, by the device's clock. The
  /// host sets both to 0 before each slice.
  Word slice_began;
  Word slice_ended;
  Word
      slice_abandoned;  ///< From the host: a slice may yet start, so the anchor must not be reused.
};

/// What a handle leads to: the record size, which is 0 for messages, and this bit for a feed.
using Kind = u32;
inline constexpr Kind feed_kind = 1U << 15;

HOSTSTREAM_INLINE constexpr u64 identity_of(Kind kind) { return u64{kind} << 32 | layout_version; }

/// From device code that was given the wrong handle. It is the same in every layout version.
struct Mismatch {
  u64 bits;

  HOSTSTREAM_INLINE static constexpr Mismatch of(Kind wanted, Kind found) {
    return {u64{layout_version} << 32 | found << 16 | wanted};
  }
  HOSTSTREAM_INLINE constexpr u32 version() const { return static_cast<u32>(bits >> 32); }
  HOSTSTREAM_INLINE constexpr Kind found() const { return (bits >> 16) & 0xffff; }
  HOSTSTREAM_INLINE constexpr Kind wanted() const { return bits & 0xffff; }
};

/// What a handle points to. The first two fields keep their place in every layout version.
struct Anchor {
  Word identity;  ///< See `identity_of`.

  // A later generation leaves the fields from here to `signals` as they are.
  Word* mismatch;
  HostStatus* status;
  Word visitors;
  u32 fork_depth;  ///< Of the process that made it.
  u32 partitions;  ///< Of a channel; they follow the anchor. A feed has 0 here.

  /// The signal bits as the device knows them, around the time and the generation.
  Word signals;
  /// A bit for each cooperative grid that has agreed to stop. It follows the slice bits in memory,
  /// so that one memset clears both.
  Word grid_votes;
  Word poll_nanoseconds;  ///< Added to the time between reads of the host's words.
};

// A handle has these fields, from the top:
//
//   63 to 53   the generation
//   52         for a channel: 1 under Overflow::drop; for a feed: 1 if it was made from a channel
//   51 to 48   for a channel: the logarithm of the most records in one claim
//   47 to 8    the anchor's address
//    7         for a channel: 1 if each producer's index chooses its partition
//    6 to 1    for a channel: the partition otherwise
//    0         1 if kernels use it, and 0 if host threads do
//
// A feed has one number in bits 51 to 48 and 7 to 1: see feed_layout.hpp.
inline constexpr u64 handle_for_gpu = 1;
inline constexpr u64 handle_spreads = 128;
inline constexpr u32 anchor_alignment = 256;
inline constexpr u64 handle_address = (u64{1} << 48) - anchor_alignment;
inline constexpr u32 handle_claim_shift = 48;
inline constexpr u64 handle_drops = u64{1} << 52;
inline constexpr u64 handle_has_channel = handle_drops;
inline constexpr u64 one_generation = u64{1} << 53;
inline constexpr u64 generation_bits = 0 - one_generation;

HOSTSTREAM_INLINE Anchor& anchor_of(u64 handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is an address
  return *reinterpret_cast<Anchor*>(handle & handle_address);
}

}  // namespace hoststream::detail
