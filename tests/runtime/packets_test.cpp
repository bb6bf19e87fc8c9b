// Packets below `Channel`, and every size of record on the CPU backend.
#include <array>
#include <cstring>
#include <hoststream/channel.hpp>
#include <hoststream/detail/wire/packet.hpp>
#include <utility>
#include <vector>

#include "channel/gauges.hpp"
#include "channel/runs.hpp"
#include "support/setup.hpp"

using namespace hoststream;
using namespace hoststream::detail;

namespace {

template <std::size_t Bytes>
void push(u64 writer, const Byte* from, bool fenced) {
  std::array<Byte, Bytes> record{};
  std::memcpy(record.data(), from, Bytes);
  const Writer<decltype(record)> out(writer);
  fenced ? out.push(record) : out.push_relaxed(record);
}

/// Only the push is a template, since a hundred typed channels take long to compile.
void check_every_byte(std::size_t bytes, void (*push_one)(u64, const Byte*, bool)) {
  std::vector<Byte> sent(300 * bytes);
  for (std::size_t i = 0; i < sent.size(); ++i) sent[i] = i % 257;
  std::vector<Byte> got;
  RawChannel channel({bytes, false}, {.backend = Backend::cpu, .capacity_bytes = 64 * bytes}, {});
  channel.subscribe(
      [&](const RawRecords& records, const Interrupt&, std::size_t& done) {
        const auto* const first = static_cast<const Byte*>(records.data);
        got.insert(got.end(), first, first + records.count * bytes);
        done = records.count;
      },
      {});
  const u64 writer = channel.writer(std::nullopt);
  // Unpacking must leave the neighbour alone, which `push` may have written already.
  for (std::size_t i = 0; i < sent.size() / bytes; ++i)
    push_one(writer, &sent[i * bytes], i % 3 == 0);
  channel.finish_for(forever, {});
  CHECK_MESSAGE(got == sent, bytes, " bytes");
}

/// Commit words and packets, with no channel around them.
struct BareRing {
  BareRing(u32 capacity, Byte slot_bits, Byte packet_words, Cursor origin)
      : words((2 + packet_words) << (slot_bits - 1)),
        ring{nullptr,
             words.data() + (1 << slot_bits),
             capacity,
             slot_bits,
             Byte(slot_bits - 1),
             packet_words,
             &host,
             0} {
    DeviceControl control{};
    reset_partition(ring, control, origin);
  }

  std::vector<Word> words;
  HostControl host{};
  Ring ring;
};

}  // namespace

TEST_SUITE_BEGIN("cpu-only");

TEST_CASE("a relaxed record keeps every byte, in each size up to one that no packet carries") {
  []<std::size_t... Size>(std::index_sequence<Size...>) {
    (check_every_byte(Size + 1, push<Size + 1>), ...);
  }(std::make_index_sequence<max_packet_record_bytes + 1>{});
}

TEST_CASE("a packet is not whole while any one of its words is from another lap") {
  Payload<12> payload{{~u64{0}, 0}};
  for (u32 i = 2; i < 12; ++i) payload.words[i] = 0x0123456789abcdef * i;
  for (const u32 tag : {0U, 1U, 255U}) {
    const auto packet = Packet<12>::of(tag, ~0U, payload);
    CHECK(packet.whole(tag));
    CHECK(packet.start() == ~0U);
    for (u32 i = 0; i < 12; ++i) CHECK(packet.payload(i) == payload.words[i]);
    for (u32 late = 0; late < Packet<12>::size; ++late) {
      Packet<12> torn = packet;
      torn.words[late] = Packet<12>::of((tag - 1) % lap_modulus, ~0U, payload).words[late];
      CHECK_FALSE(torn.whole(tag));
    }
  }
}

TEST_CASE("a producer's partition is the remainder of its index, however large that is") {
  for (u32 partitions = 2; partitions <= max_partitions; ++partitions) {
    u32 wrong = 0;
    for (const u32 first : {0U, 1U << 26, 1U << 31, 0U - 500}) {
      for (u32 i = first; i != first + 500; ++i)
        wrong += partition_of(i, spread_over(partitions)) != i % partitions ? 1 : 0;
    }
    CHECK(wrong == 0);
  }
}

TEST_CASE("a run that ends at padding has not caught up, so its poller does not rest") {
  const BareRing bare(64, 3, 2, 0);
  const Ring& ring = bare.ring;
  ring.commit_word(0) = CommitWord::of(0, 0, 1, 15).bits;
  ring.commit_word(1) = CommitWord::of(0, 16, 2, 0).bits;
  const auto read = [&](Cursor from, u32 enough) {
    return read_mixed_run<1>(ring, from, enough, [](u32, const Packet<1>&) {});
  };
  const Run padded = read(0, 64);
  CHECK((padded.count == 1 && !padded.caught_up));
  CHECK_FALSE(read(padded.end, 2).caught_up);
  CHECK(read(padded.end, 64).caught_up);
}

TEST_CASE("the search for a ring's fill finds each number of claims, across the counters' wrap") {
  const Cursor origin = make_cursor(0U - 20, 100);
  const BareRing bare(128, 6, 0, origin);
  const Ring& ring = bare.ring;
  Cursor end = origin;
  for (u32 claims = 0; claims <= ring.slots(); ++claims, end += step(2)) {
    CHECK(fill_of(ring, origin, origin) == claims / 64.0);
    ring.commit_word(ticket(end)) = CommitWord::of(ring.lap(ticket(end)), position(end), 1, 1).bits;
  }
  // A word that the poller stamps meanwhile may have a start outside the ring.
  ring.commit_word(ticket(origin)) = CommitWord::of(ring.lap(ticket(origin)), 0, 1, 0).bits;
  CHECK(fill_of(ring, origin, origin) == 0);
}

TEST_CASE("the laps that get stamped are found across a wrap, whatever is released at once") {
  for (const u32 at_once : {1U, 3U, 1000U}) {
    std::vector<u32> stamped;
    for (u32 from = 0U - 3000; from != 0U + 3000; from += at_once) {
      for_stamping_laps(from, from + at_once, 4, [&](u32 ticket) { stamped.push_back(ticket); });
    }
    REQUIRE(stamped.size() == 3 * 16);
    CHECK(stamped[0] == 0U - 2048 - 16);
    CHECK(stamped[16] == 0U - 16);
    CHECK(stamped[47] == 2047);
  }
}

TEST_SUITE_END();
