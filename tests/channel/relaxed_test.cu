// What is particular to `push_relaxed`. The other suites run it too, through `any_path`.
#include "support/samples.cuh"

namespace {

/// True if the first partition's claim with this ticket went as a packet.
HOSTSTREAM_HOST_DEVICE bool went_as_packet(u64 handle, u32 ticket) {
  using namespace hoststream::detail;
  const Ring& ring = control_behind(handle).ring;
  return ring.packet_words != 0 &&
         tag_of(load<Scope::system>(*ring.packet(ticket, ring.packet_words))) ==
             ring.packet_lap(ticket);
}

/// One thread pushes the samples from `first` to `end`, all in the same way.
struct Stretch {
  Writer<Item> out;
  u32 first;
  u32 end;
  bool relaxed;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    for (u32 i = first; i < end; ++i) {
      relaxed ? out.push_relaxed(Item::make(0, i)) : out.push(Item::make(0, i));
    }
  }
};

}  // namespace

TEST_SUITE_BEGIN("relaxed");

TEST_CASE("a relaxed record needs no later call, and wakes a poller that has parked") {
  Rig<> rig({}, Grid{});
  const Flag parked;
  const Flag seen;
  const Flag as_packet;
  rig.channel.subscribe([&](const Item& item) {
    rig.ledger.see(item);
    seen.raise();
  });
  const auto out = rig.channel.writer();
  rig.producers.launch(
      Grid{}, BODY {
        parked.await();
        out.push_relaxed(Item::make(0, 0));
        seen.await();
        if (went_as_packet(out.handle(), 0)) as_packet.raise();
      });
  std::this_thread::sleep_for(5ms);
  parked.raise();
  rig.finish();
  rig.ledger.check_complete(1);
  CHECK(as_packet.raised() == !in_batch_mode());
}

TEST_CASE_TEMPLATE("relaxed records of any size come in order from any number of lanes", T,
                   Sample<8>, Sample<20>, Sample<40>, Sample<96>, Sample<100>) {
  constexpr u32 rounds = 32;
  const Grid grid = scaled(Grid{light_run() ? 1U : 5U, 77}, Grid{2, 2});
  for (const std::size_t records : {4, 4096}) {
    Rig<T> rig({.capacity_bytes = records * sizeof(T)}, grid);
    rig.ledger.listen_to(rig.channel);
    const auto out = rig.channel.writer();
    rig.producers.launch(
        grid, BODY {
          // In round r, a warp's lanes come in groups of r + 1.
          for (u32 r = 0; r < (records == 4 ? 3 : rounds); ++r) {
            Thread as_group = t;
            as_group.rank = t.rank % 32 / (r + 1);
            in_turn(as_group, [&] { return out.push_relaxed(T::make(t.index, r)); });
          }
        });
    rig.finish();
    rig.ledger.check_complete(records == 4 ? 3 : rounds);
  }
}

TEST_CASE("a message may be pushed relaxed") {
  Producers producers;
  Channel<hoststream::Message> channel(under_test());
  std::string text;
  channel.subscribe([&](hoststream::Message message) {
    text.append(reinterpret_cast<const char*>(message.data()), message.size());
  });
  const auto out = channel.writer();
  producers.launch(Grid{}, BODY { out.push_relaxed({"abc", 3}); });
  producers.finish(channel);
  CHECK(text == "abc");
}

TEST_CASE("push and push_relaxed keep their place among the runs of a stage") {
  Rig<> rig({.capacity_bytes = 16 << 10}, scaled(Grid{3, 40}, Grid{2, 2}));
  rig.ledger.listen_to(rig.channel);
  const auto out = rig.channel.writer();
  rig.producers.launch(
      rig.grid, BODY {
        BufferedWriter buffered(t, out, t.stage<Stage<Item>>());
        for (u32 i = 0; i < 60; i += 3) {
          in_turn(t, [&] { return out.push_relaxed(Item::make(t.index, i)); });
          buffered.push(Item::make(t.index, i + 1));
          buffered.flush();
          out.push(Item::make(t.index, i + 2));
        }
      });
  rig.finish();
  rig.ledger.check_complete(60);
}

TEST_CASE("hundreds of laps of one kind of push leave nothing that passes for the other kind") {
  constexpr u32 slots = 8;
  constexpr u32 stretch = (hoststream::detail::lap_modulus + 2) * slots;
  Rig<> rig({.capacity_bytes = slots * sizeof(Item), .linger = 0s}, Grid{});
  rig.ledger.listen_to(rig.channel);
  for (u32 turn = 0; turn < 3; ++turn) {
    rig.producers.launch(
        Grid{}, Stretch{rig.channel.writer(), turn * stretch, (turn + 1) * stretch, turn != 1});
  }
  CHECK(rig.finish() == Stats{.delivered = 3 * stretch});
  rig.ledger.check_complete(3 * stretch);
}

TEST_CASE(
    "relaxed pushes fill the whole ring while nobody receives, although it has fewer packets") {
  Rig<> rig({}, Grid{});
  const auto capacity = static_cast<u32>(rig.channel.capacity());
  rig.producers.launch(Grid{}, Stretch{rig.channel.writer(), 0, capacity, true});
  rig.producers.wait();
  CHECK(rig.channel.stats().fill == 1);
  rig.producers.close(rig.channel);
  rig.receive_all();
  rig.ledger.check_complete(capacity);
}

TEST_CASE("a cancel counts the relaxed records that were not delivered") {
  Rig<> rig({.capacity_bytes = 1024 * sizeof(Item)}, Grid{});
  const Flag all_pushed;
  rig.channel.subscribe([&](const Item&) {
    all_pushed.await();
    rig.channel.cancel();
  });
  rig.producers.launch(Grid{}, Stretch{rig.channel.writer(), 0, 1000, true});
  rig.producers.wait();
  all_pushed.raise();
  CHECK(rig.finish() == Stats{.delivered = 1, .discarded = 999, .cancelled = true});
}

TEST_CASE("a relaxed push after the end is cancelled, and harms no later channel") {
  const hoststream::Options options{.capacity_bytes = 48 << 10};
  Writer<Item> late;
  {
    Rig<> first(options, Grid{});
    first.ledger.listen_to(first.channel);
    late = first.channel.writer();
    first.finish();
  }
  Rig<> rig(options, Grid{});
  rig.producers.launch(Grid{}, Flood<>{late, rig.answers, 1, Path::relaxed});
  rig.producers.wait();
  CHECK(rig.answers.total().cancelled == 1);
  rig.check_round_trip(100, Path::relaxed);
}

TEST_SUITE_END();
