// Zero-copy mode. The kernel has put the records into the pinned ring itself, except for those that
// came in packets, which are copied there.
#include <array>
#include <cstring>
#include <utility>

#include "channel/pacer.hpp"
#include "channel/source.hpp"

namespace hoststream::detail {
namespace {

using ReadRun = Run (*)(const Ring&, Cursor, u32);

/// There is one of these for each size of record, so that a copy takes an instruction or two.
template <u32 Bytes>
Run read_and_unpack(const Ring& ring, Cursor from, u32 enough) {
  if constexpr (Bytes == 0) {
    return read_run(ring, from, enough);
  } else {
    constexpr u32 words = words_in_packet(Bytes);
    const auto unpack = [data = ring.data](u32 offset, const Payload<words>& payload) {
      Byte* const to = data + std::size_t{offset} * Bytes;
      // One copy of the whole would go by way of the stack, and stall there.
#pragma GCC unroll 3
      for (u32 at = 0; at < Bytes; at += sizeof(u64)) {
        const u64 word = payload.words[at / sizeof word];
        std::memcpy(to + at, &word, smaller<u32>(sizeof word, Bytes - at));
      }
    };
    return read_mixed_run<words>(ring, from, enough, unpack);
  }
}

ReadRun reader_for(const Ring& ring, u32 record_bytes) {
  static constexpr auto readers = []<u32... Bytes>(std::integer_sequence<u32, Bytes...>) {
    return std::array{read_and_unpack<Bytes>...};
  }(std::make_integer_sequence<u32, max_packet_record_bytes + 1>{});
  return readers.at(ring.packet_words != 0 ? record_bytes : 0);
}

class ZeroCopySource final : public Source {
 public:
  ZeroCopySource(const ChannelConfig& config, const Ring& ring)
      : ring_(ring), read_(reader_for(ring, config.record_bytes)), pacer_(ring, config.rests) {}

  Run next_run(Cursor from, u32 enough) override {
    if (pacer_.resting()) return {from};
    const Run run = read_(ring_, from, enough);
    pacer_.note(run.claims, run.count, run.caught_up);
    if (run.claims == 0 && ring_.packet_words != 0) {
      // A run ends with a look at these two, which would otherwise delay a lone record.
      __builtin_prefetch(&ring_.commit_word(ticket(from) + 1));
      __builtin_prefetch(ring_.packet(ticket(from) + 1, ring_.packet_words));
    }
    return run;
  }

 private:
  Ring ring_;
  ReadRun read_;
  Pacer pacer_;
};

}  // namespace

std::unique_ptr<Source> make_zero_copy_source(const ChannelConfig& config, const Ring& ring) {
  return std::make_unique<ZeroCopySource>(config, ring);
}

}  // namespace hoststream::detail
