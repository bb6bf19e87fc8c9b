// Zero-copy mode. The kernel has put the records into the pinned ring itself, except for those that
// came in packets, which are copied there.
#include <array>
#include <cstring>
#include <utility>

#include "channel/pacer.hpp"
#include "channel/source.hpp"

namespace hoststream::detail {
namespace {

using ReadRun = Run (*)(const Ring&, Cursor, u32 enough, u32 record_bytes);

/// Up to this size, each size has its own code, so that a copy takes an instruction or two. A wider
/// record shares that of its number of words.
constexpr u32 most_exact_bytes = 24;

template <u32 Bytes>
Run read_and_unpack(const Ring& ring, Cursor from, u32 enough, u32 record_bytes) {
  if constexpr (Bytes == 0) {
    return read_run(ring, from, enough);
  } else {
    constexpr u32 length = words_in_record(Bytes);
    if (Bytes <= most_exact_bytes) record_bytes = Bytes;
    const auto unpack = [data = ring.data, record_bytes](u32 offset, const Packet<length>& packet) {
      Byte* const to = data + std::size_t{offset} * record_bytes;
      // One copy of the whole would go by way of the stack, and stall there.
#pragma GCC unroll 12
      for (u32 i = 0; i < length; ++i) {
        const u64 word = packet.payload(i);
        const u32 at = i * sizeof word;
        i + 1 < length || record_bytes % sizeof word == 0
            ? std::memcpy(to + at, &word, sizeof word)
            : std::memcpy(to + at, &word, record_bytes % sizeof word);
      }
    };
    return read_mixed_run<length>(ring, from, enough, unpack);
  }
}

ReadRun reader_for(const Ring& ring, u32 record_bytes) {
  static constexpr auto readers = []<u32... Bytes>(std::integer_sequence<u32, Bytes...>) {
    return std::array{
        read_and_unpack<(Bytes <= most_exact_bytes ? Bytes : round_up(Bytes, sizeof(u64)))>...};
  }(std::make_integer_sequence<u32, max_packet_record_bytes + 1>{});
  return readers.at(ring.packet_words != 0 ? record_bytes : 0);
}

class ZeroCopySource final : public Source {
 public:
  ZeroCopySource(const ChannelConfig& config, const Ring& ring)
      : ring_(ring),
        record_bytes_(config.record_bytes),
        read_(reader_for(ring, config.record_bytes)),
        pacer_(ring, config.rests) {}

  Run next_run(Cursor from, u32 enough) override {
    if (pacer_.resting()) return {from};
    const Run run = read_(ring_, from, enough, record_bytes_);
    pacer_.note(run.claims, run.count, run.caught_up, run.has_packets);
    if (run.claims == 0 && ring_.packet_words != 0) {
      // A run ends with a look at these two, which would otherwise delay a lone record.
      __builtin_prefetch(&ring_.commit_word(ticket(from) + 1));
      __builtin_prefetch(ring_.packet(ticket(from) + 1, ring_.packet_words));
    }
    return run;
  }

 private:
  Ring ring_;
  u32 record_bytes_;
  ReadRun read_;
  Pacer pacer_;
};

}  // namespace

std::unique_ptr<Source> make_zero_copy_source(const ChannelConfig& config, const Ring& ring) {
  return std::make_unique<ZeroCopySource>(config, ring);
}

}  // namespace hoststream::detail
