// A packet carries one small record together with its commit, so that no fence is needed between
// them. The link keeps 8-byte words whole but not in order, so the top byte of every word is a
// *tag*, the lap of the claim's ticket. The packet has arrived once every word has that tag.
//
//   byte               7     6  5  4                3  2  1  0
//   word 0            tag    the three top bytes    the record's position
//   words 1 to 3      tag    the low seven bytes of each 8 bytes of the record
//   words 4 and 12    tag    the top bytes that tags displace in the next seven words
//   the other words   tag    as words 1 to 3
#pragma once

#include <hoststream/detail/wire/basics.hpp>

namespace hoststream::detail {

inline constexpr u32 max_packet_record_bytes = 96;

/// How many words of 8 bytes a record takes.
HOSTSTREAM_INLINE constexpr u32 words_in_record(u64 record_bytes) { return (record_bytes + 7) / 8; }

/// Which word of a packet has the low bytes of the record's word `i`.
HOSTSTREAM_INLINE constexpr u32 home_of(u32 i) { return i + 1 + (i + 4) / 7; }

/// The words in the packet of such a record, or 0 if it is too wide for one. They go in pairs.
HOSTSTREAM_INLINE constexpr u32 words_in_packet(u64 record_bytes) {
  if (record_bytes > max_packet_record_bytes) return 0;
  return (home_of(words_in_record(record_bytes) - 1) + 2) / 2 * 2;
}

/// Gives `word` with the top byte of `from` in place of its byte at bit `shift`.
HOSTSTREAM_INLINE u64 with_top_byte_of(u64 from, u64 word, u32 shift) {
#ifdef __CUDA_ARCH__
  // With masks, the compiler would make the parts long before, and keep each in a register.
  uint2 halves{static_cast<u32>(word), static_cast<u32>(word >> 32)};
  u32& half = shift < 32 ? halves.x : halves.y;
  half = __byte_perm(half, from >> 32, 0x3210 | 7 << shift % 32 / 2);
  return u64{halves.y} << 32 | halves.x;
#else
  return (word & ~(u64{0xff} << shift)) | from >> 56 << shift;
#endif
}

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no std::array
/// A record's bytes, followed by zeros.
template <u32 Length>
struct Payload {
  u64 words[Length];
};

/// The packet for a record of `Length` words. That of a shorter record is the start of it.
template <u32 Length>
struct Packet {
  static constexpr u32 size = words_in_packet(Length * sizeof(u64));

  HOSTSTREAM_INLINE static Packet of(u32 tag, u32 start, const Payload<Length>& payload) {
    const u64 tagged = u64{tag} << 56;
    Packet packet;
    HOSTSTREAM_UNROLL
    for (u64& word : packet.words) word = tagged;
    packet.words[0] |= start;
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < Length; ++i) {
      packet.words[home_of(i)] = with_top_byte_of(tagged, payload.words[i], 56);
      u64& tops = packet.words[top_byte_word(i)];
      tops = with_top_byte_of(payload.words[i], tops, top_byte_shift(i));
    }
    return packet;
  }

  HOSTSTREAM_INLINE constexpr bool whole(u32 tag) const {
    const u64 wanted = u64{tag} << 56;
    u64 differences = 0;
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < size; ++i) differences |= words[i] ^ wanted;
    return differences >> 56 == 0;
  }
  HOSTSTREAM_INLINE constexpr u32 start() const { return static_cast<u32>(words[0]); }
  /// The record's word `i`.
  HOSTSTREAM_INLINE constexpr u64 payload(u32 i) const {
    return words[top_byte_word(i)] >> top_byte_shift(i) << 56 | (words[home_of(i)] & below_tag);
  }

  HOSTSTREAM_INLINE static constexpr u32 top_byte_word(u32 i) {
    return i < 3 ? 0 : (i + 4) / 7 * 8 - 4;
  }
  HOSTSTREAM_INLINE static constexpr u32 top_byte_shift(u32 i) { return (i + 4) % 7 * 8; }

  static constexpr u64 below_tag = ~u64{0} >> 8;
  u64 words[size];
};
// NOLINTEND(modernize-avoid-c-arrays)

/// The tag of a packet's word, which is also where a commit word has its lap.
HOSTSTREAM_INLINE constexpr u32 tag_of(u64 word) { return static_cast<u32>(word >> 56); }

}  // namespace hoststream::detail
