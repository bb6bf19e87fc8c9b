// A packet carries one small record together with its commit, so that no fence is needed between
// them. The link keeps 8-byte words whole but not in order, so the top byte of every word is a
// *tag*, the lap of the claim's ticket. The packet has arrived once every word has that tag.
//
//   byte           7     6  5  4                        3  2  1  0
//   word 0        tag    the bytes that tags displace   the record's position
//   words 1 to 3  tag    the low seven bytes of each 8 bytes of the record
#pragma once

#include <hoststream/detail/wire/basics.hpp>

namespace hoststream::detail {

inline constexpr u32 max_packet_record_bytes = 24;

/// The words in the packet of such a record, or 0 if it is too wide for one.
HOSTSTREAM_INLINE constexpr u32 words_in_packet(u64 record_bytes) {
  if (record_bytes > max_packet_record_bytes) return 0;
  return record_bytes <= sizeof(u64) ? 2 : 4;
}

// NOLINTBEGIN(modernize-avoid-c-arrays): NVRTC has no std::array
/// A record's bytes, followed by zeros.
template <u32 Words>
struct Payload {
  u64 words[Words - 1];
};

template <u32 Words>
struct Packet {
  HOSTSTREAM_INLINE static constexpr Packet of(u32 tag, u32 start, const Payload<Words>& payload) {
    Packet packet{{u64{tag} << 56 | start}};
    for (u32 i = 1; i < Words; ++i) {
      packet.words[0] |= payload.words[i - 1] >> 56 << (24 + 8 * i);
      packet.words[i] = u64{tag} << 56 | (payload.words[i - 1] & below_tag);
    }
    return packet;
  }

  HOSTSTREAM_INLINE constexpr bool whole(u32 tag) const {
    const u64 wanted = u64{tag} << 56;
    u64 differences = 0;
    for (u32 i = 0; i < Words; ++i) differences |= words[i] ^ wanted;
    return differences >> 56 == 0;
  }
  HOSTSTREAM_INLINE constexpr u32 start() const { return static_cast<u32>(words[0]); }
  HOSTSTREAM_INLINE constexpr Payload<Words> payload() const {
    Payload<Words> payload{};
    for (u32 i = 1; i < Words; ++i) {
      payload.words[i - 1] = words[0] >> (24 + 8 * i) << 56 | (words[i] & below_tag);
    }
    return payload;
  }

  static constexpr u64 below_tag = ~u64{0} >> 8;
  u64 words[Words];
};
// NOLINTEND(modernize-avoid-c-arrays)

/// The tag of a packet's word, which is also where a commit word has its lap.
HOSTSTREAM_INLINE constexpr u32 tag_of(u64 word) { return static_cast<u32>(word >> 56); }

}  // namespace hoststream::detail
