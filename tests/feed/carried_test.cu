// A feed's record of up to 8 bytes travels with the head, if it is the only one that waits.
#include "feed/head.hpp"
#include "support/relay.cuh"

TEST_SUITE_BEGIN("feed-carried");

TEST_CASE_TEMPLATE("a small record arrives whole, whether it waits alone or with others", T,
                   Sample<5>, Sample<8>) {
  constexpr u32 total = 300;
  Relay<T> relay({.capacity_bytes = 7 * sizeof(T)});
  u32 written = 0;
  const auto write_some = [&] {
    const u32 count = std::min(total - written, 1 + mix(written, 3) % 5 / 3 * (written % 3));
    if (written % 2 == 0) {
      written += relay.feed.write(relay.samples(count, 0, written)).count;
    } else {
      hoststream::Reservation<T> room = relay.feed.reserve(count + 1);
      for (u32 i = 0; i < room.size(); ++i) room[i] = T::make(0, written + i);
      const u32 kept = std::min<u32>(count, room.size());
      room.commit(kept);
      written += kept;
    }
  };
  relay.channel.subscribe([&](const T& sample) {
    relay.ledger.see(sample);
    if (relay.ledger.count == written) written == total ? relay.feed.close() : write_some();
  });
  write_some();
  relay.echo(either_reading());
  relay.finish();
  relay.ledger.check_complete(total);
  CHECK(relay.feed.finish() == FeedStats{total, total});
}

TEST_CASE("a small record that waits alone goes to one lane, and is there after the close") {
  using T = Sample<8>;
  Relay<T> relay;
  relay.ledger.listen_to(relay.channel);
  relay.feed.write(T::make(0, 0));
  relay.feed.close();
  const auto in = relay.feed.reader();
  const auto out = relay.channel.writer();
  relay.producers.launch(
      scaled(Grid{1, 32}, Grid{1, 3}), BODY {
        for (T sample; in.read(sample);) out.push(sample);
      });
  relay.check_echoed(1);
}

TEST_CASE("a read with no room takes nothing, though a small record waits") {
  using T = Sample<8>;
  Relay<T> relay;
  relay.ledger.listen_to(relay.channel);
  relay.feed.write(T::make(0, 0));
  relay.feed.close();
  const auto in = relay.feed.reader();
  const auto out = relay.channel.writer();
  relay.producers.launch(
      Grid{1, 1}, BODY {
        T sample{};
        if (in.read(hoststream::SingleThread{}, &sample, 0)) out.push(sample);
        while (in.read(sample)) out.push(sample);
      });
  relay.check_echoed(1);
}

TEST_CASE("the count of records written is exact past the bits that the head has") {
  using namespace hoststream::detail;
  for (const u64 taken : {0ULL, (1ULL << 31) - 1, (1ULL << 32) - 1, (1ULL << 50) + 5}) {
    for (const u32 waiting : {0U, 1U, 2U, 1U << 30}) {
      FeedHostControl control{};
      control.taken = taken;
      REQUIRE(publish_until(control, taken + waiting, ~u64{0}));
      CHECK_FALSE(head_of(control).closed());
      close_head(control);
      CHECK(written_of(control) == taken + waiting);
      CHECK(head_of(control).beyond(taken) == waiting);
    }
  }
}

TEST_SUITE_END();
