// The memory that producers and the host share. docs/protocol.md gives the ordering argument.
//
//   device memory (producers, the audit)    host memory                     written by
//   ChannelAnchor  signals                  HostStatus   requests           host
//                                                        mistakes, slices   producers
//   DeviceControl  permit, cursor, gate     HostControl  limit              host
//                  credits, tallies                      wanted, lost       producers
//                                           commit words, packets           producers
//   data ring, in batch mode                data ring, in zero-copy mode    producers
//
// The four structs stay with the anchor, and rest with it before a later channel gets them. The
// rest may go to a later channel at once, and is written only under a claim.
#pragma once

#include <hoststream/detail/wire/anchor.hpp>

namespace hoststream::detail {

inline constexpr u32 max_partitions = 64;
/// Records in one claim, and commit words in one partition. Together they keep a lap of commit
/// words under 2^32 records, so that a lap has one carry at most: see Cursor.
inline constexpr u32 max_claim = 1U << 13;
inline constexpr u32 max_slots = 1U << 18;
inline constexpr u32 min_slots = 8;
/// Commit words and packets say in which lap they were written, modulo this.
inline constexpr u32 lap_modulus = 256;
/// A *milestone* is a claim that takes the ticket past a multiple of this. Each one that is
/// committed lets that many more tickets through, beyond the first `window`.
inline constexpr u32 milestone_tickets = 1024;
inline constexpr u32 window = 4 * milestone_tickets;

/// A cursor packs two wrapping counters, so that one atomic add advances both: claims (the ticket,
/// above) and records (the position, below). When the position wraps, its carry skips a ticket;
/// the host adds in the same way and skips the same one.
using Cursor = u64;

HOSTSTREAM_INLINE constexpr u32 ticket(Cursor cursor) { return static_cast<u32>(cursor >> 32); }
HOSTSTREAM_INLINE constexpr u32 position(Cursor cursor) { return static_cast<u32>(cursor); }
HOSTSTREAM_INLINE constexpr Cursor make_cursor(u32 ticket, u32 position) {
  return Cursor{ticket} << 32 | position;
}
/// What a claim of `length` records adds to a cursor.
HOSTSTREAM_INLINE constexpr Cursor step(u32 length) { return make_cursor(1, length); }

/// The host's limit, and the gate that copies it, are cursors with these flags for top bits.
inline constexpr u64 gate_cancelled = u64{1} << 63;
inline constexpr u64 gate_sleep = u64{1} << 62;  ///< Lanes that wait do not hold their warps.
inline constexpr u64 gate_yield = u64{1}
                                  << 61;  ///< A hole lasts, so pushes let any sleeping lanes run.
inline constexpr u64 gate_frozen = u64{1} << 60;  ///< In the gate alone: it must not be moved.
inline constexpr u64 gate_flags = u64{15} << 60;

/// `left` is a gate less a cursor. This has its top bit set if the cursor lies beyond the gate, by
/// its position or by its ticket. The flags are shifted out. While only the gate's position has
/// wrapped, the borrow holds one ticket back.
HOSTSTREAM_INLINE constexpr u32 sign_of(Cursor left) { return position(left) | ticket(left) * 16; }
HOSTSTREAM_INLINE constexpr bool within(Cursor cursor, Cursor gate) {
  return sign_of(gate - cursor) >> 31 == 0;
}

/// Says that `count` records from position `start` are complete, and that `padding` unused ones
/// follow. The host keeps an old word's lap from passing for a new one: see `release_until`.
struct CommitWord {
  u64 bits;

  HOSTSTREAM_INLINE static constexpr CommitWord of(u32 lap, u32 start, u32 count, u32 padding) {
    return {make_cursor(lap << 24 | padding << 16 | count, start)};
  }
  HOSTSTREAM_INLINE constexpr u32 lap() const { return static_cast<u32>(bits >> 56); }
  HOSTSTREAM_INLINE constexpr u32 padding() const { return (bits >> 48) & 0xff; }
  HOSTSTREAM_INLINE constexpr u32 count() const { return (bits >> 32) & 0xffff; }
  HOSTSTREAM_INLINE constexpr u32 start() const { return static_cast<u32>(bits); }
  HOSTSTREAM_INLINE constexpr u32 length() const { return count() + padding(); }
};

/// Why records were lost: they were dropped, or were staged when a cancel came.
// NOLINTNEXTLINE(performance-enum-size): a kernel would have to widen it
enum Loss : u32 { dropped_records, unpublished_records, kinds_of_loss };

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no std::array
struct HostControl {
  alignas(64) Word limit;  ///< How far claims may reach: one ring beyond the tail.
  alignas(64)
      Word wanted;  ///< The end of the claim whose producer last read the limit, or was refused.
  Word lost[kinds_of_loss];
};

/// A count of lost records, and a queue of the threads that wait for the host to be told of it.
struct Tally {
  Word lost;
  Word queued;  ///< It rises by 2 for each thread.
  Word served;  ///< It is odd while a thread serves the queue.
};

/// Where one partition's records go.
struct Ring {
  Byte* data;
  Word* packets;  ///< They follow the commit words.
  u32 capacity;   ///< Records; a power of two.
  Byte slot_bits;
  Byte packet_bits;   ///< See `no_packets`.
  Byte packet_words;  ///< In each packet; 0 if this ring has none.
  HostControl* host;
  u32 poll_nanoseconds;  ///< The time between reads of the limit.

  HOSTSTREAM_INLINE u32 slots() const { return 1U << slot_bits; }
  HOSTSTREAM_INLINE u32 lap(u32 ticket) const { return (ticket >> slot_bits) % lap_modulus; }
  HOSTSTREAM_INLINE Word& commit_word(u32 ticket) const {
    return packets[static_cast<int>(ticket | (0 - slots()))];
  }
  /// There are half as many packets as commit words: see `look_for_room`.
  HOSTSTREAM_INLINE u32 packet_slots() const { return 1U << packet_bits; }
  HOSTSTREAM_INLINE u32 packet_lap(u32 ticket) const {
    return (ticket >> packet_bits) % lap_modulus;
  }
  /// `words` is `packet_words`, which most callers have as a constant.
  HOSTSTREAM_INLINE Word* packet(u32 ticket, u32 words) const {
    return packets + (ticket & (packet_slots() - 1)) * words;
  }
  HOSTSTREAM_INLINE u32 offset(u32 position) const { return position & (capacity - 1); }
};

/// The `packet_bits` of a ring without packets. No gate ever leaves that many tickets.
inline constexpr Byte no_packets = 24;

struct DeviceControl {
  /// The upper half of the handle, above the tick in which a producer last found the channel alive.
  /// Producers read this line from the L1 cache. All of `ring` that a producer must have right
  /// shares the permit's 32 bytes, which that cache fetches as one, or is the same in every
  /// generation.
  alignas(line_bytes) Word permit;
  Ring ring;

  alignas(line_bytes) Word cursor;  ///< The end of the last claim.
  Word credits;                     ///< Under `drop`: the cursor, counting admitted pushes.
  Word refused;                     ///< The records of the pushes that met a cancel.
  Word abandoned;                   ///< All other places in the claims that did.
  alignas(32) Word gate;            ///< The host's limit, as a producer last read it.
  Word reach;                       ///< The last ticket that the milestones let through.
  Word unstaged;                    ///< The records that a stage has turned away after a cancel.
  alignas(32) Tally tallies[kinds_of_loss];
};
// NOLINTEND(modernize-avoid-c-arrays)

/// The DeviceControl of each partition follows it.
struct alignas(line_bytes) ChannelAnchor : Anchor {
  Word spread;  ///< See `spread_over`. It is the same in every generation.
};

/// Encodes a number of partitions so that a remainder takes two multiplications: 2^32 over that
/// number, rounded down, above its negative.
HOSTSTREAM_INLINE constexpr u64 spread_over(u32 partitions) {
  return make_cursor(~0U / partitions, 0 - partitions);
}
/// Gives `producer % partitions`. The quotient may come out one too small.
HOSTSTREAM_INLINE u32 partition_of(u32 producer, u64 spread) {
  const u32 rest = producer + upper_product(producer, ticket(spread)) * position(spread);
  return smaller(rest, rest + position(spread));
}

}  // namespace hoststream::detail
