#include <atomic>
#include <span>

#include "common/launcher.cuh"
#include "rounds.hpp"

namespace soak {
namespace {

using app::u32;
using app::u64;
using namespace std::chrono_literals;

/// Its first two words hold an 18-bit producer, a 14-bit number and a checksum, which is salted so
/// that no earlier round's record passes. The rest follows from those.
template <u32 Bytes>
struct Record {
  u32 words[Bytes / 4];

  HOSTSTREAM_HOST_DEVICE static Record make(u32 name, u32 salt) {
    Record record;
    record.words[0] = name;
    for (u32 i = 1; i < Bytes / 4; ++i) record.words[i] = app::mix(name, salt) + i;
    return record;
  }
};
constexpr u32 number_bits = 14;
constexpr u32 most_each = 1U << number_bits;

enum class Way : unsigned char { push, buffered, relaxed };

template <class R>
struct Produce {
  using Shared = hoststream::Stage<R>;
  hoststream::Writer<R> out;
  u32 each;
  u32 salt;
  Way way;
  bool divergent;

  template <class Block>
  HOSTSTREAM_HOST_DEVICE void operator()(const Block& block, app::Worker me, Shared& stage) const {
    hoststream::BufferedWriter staged(block, out, stage);
    for (u32 turn = 0, number = 0; number < each; ++turn) {
      const u32 dice = divergent ? app::mix(me.index, turn + salt) >> 20 : 1;
      if (dice == 0) staged.flush();
      // Only a lane that is alone sends a packet, so relaxed pushes are rarer.
      if (dice % (way == Way::relaxed ? 64 : 4) != 1) continue;
      const R record = R::make(me.index << number_bits | number++, salt);
      if (way == Way::buffered) {
        staged.push(record);
      } else if (way == Way::relaxed && dice >> 8 != 0) {
        out.push_relaxed(record);
      } else {
        out.push(record);
      }
    }
  }
};

struct Round {
  hoststream::Options options;
  Way way;
  bool divergent;  ///< Lanes push and flush at odd moments.
  u32 pause_odds;  ///< One batch in this many is followed by a pause; 0 for none.
  u32 salt;
  u64 bytes;
};

/// `next` has the number that is due from each producer.
template <class R>
u64 count_wrong(hoststream::Records<R> records, std::span<unsigned short> next, u32 salt) {
  u64 wrong = 0;
  for (const R& record : records) {
    const u32 name = record.words[0];
    const u32 producer = name >> number_bits;
    const R right = R::make(name, salt);
    const bool whole = producer < next.size() && std::memcmp(&record, &right, sizeof(R)) == 0;
    wrong += whole && next[producer]++ == name % most_each ? 0 : 1;
  }
  return wrong;
}

template <class R>
Outcome run_round(const Round& round) {
  app::Launcher launcher(round.options.backend);
  const app::Grid grid = launcher.grid_for<Produce<R>>(4, round.options.partitions);
  const auto each =
      static_cast<u32>(std::clamp<u64>(round.bytes / sizeof(R) / grid.size(), 1, most_each));
  // Starting on a cache line keeps two blocks, and so two pollers, off the same one.
  constexpr std::size_t line = 128;
  std::vector<unsigned short> places(grid.size() + line);
  const std::size_t skipped = (0 - reinterpret_cast<std::uintptr_t>(places.data())) % line / 2;
  const std::span next = std::span(places).subspan(skipped, grid.size());
  std::atomic<u64> wrong{0};

  hoststream::Channel<R> channel(round.options);
  channel.subscribe_batches(
      [&](hoststream::Records<R> records) {
        if (const u64 bad = count_wrong(records, next, round.salt)) wrong += bad;
        const u32 dice = app::mix(static_cast<u32>(records.sequence()), round.salt) >> 8;
        if (round.pause_odds != 0 && dice % round.pause_odds == 0) {
          std::this_thread::sleep_for(1us * (dice >> 14));
        }
      },
      {.concurrent = true});
  launcher.launch(grid, Produce<R>{channel.writer(), each, round.salt, round.way, round.divergent});
  const hoststream::Stats stats = channel.finish(launcher.streams());

  const auto incomplete = std::ranges::count_if(next, [&](u32 count) { return count != each; });
  const u64 produced = u64{each} * grid.size();
  return {produced, wrong + incomplete + (stats.delivered == produced ? 0 : 1),
          round.way == Way::relaxed ? produced : 0};
}

int most_partitions() {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()) - 2, 1, 14);
}

}  // namespace

Outcome quick_round(hoststream::Backend backend, std::mt19937& random) {
  return run_round<Record<8>>(
      {.options = {.backend = backend, .partitions = most_partitions()},
       .way = Way::buffered,
       .divergent = false,
       .pause_odds = 0,
       .salt = static_cast<u32>(random()),
       .bytes = u64{1} << (backend == hoststream::Backend::cuda ? 31 : 20)});
}

Outcome flood_round(hoststream::Backend backend, std::mt19937& random) {
  const bool gpu = backend == hoststream::Backend::cuda;
  const auto one_in = [&](u32 odds) { return random() % odds == 0; };
  const bool cramped = one_in(6);
  const bool relaxed = one_in(4);
  const bool divergent = relaxed || one_in(4);
  const bool batch = one_in(relaxed ? 8 : 4);
  const int halvings = relaxed && !cramped ? 4 : divergent ? 3 : 0;  // Those rounds are slower.
  // With more than 8 partitions, claims take two steps.
  const int partitions = one_in(2) ? most_partitions() : std::min(most_partitions(), 8);
  const Round round{
      .options = {.mode = batch ? hoststream::Mode::batch : hoststream::Mode::zerocopy,
                  .backend = backend,
                  .capacity_bytes = std::size_t{1} << (cramped ? 14 + random() % 6 : 22),
                  .partitions = cramped ? 1 + static_cast<int>(random() % 3) : partitions,
                  .wait = one_in(2) ? hoststream::Wait::spin : hoststream::Wait::adaptive},
      .way = relaxed     ? Way::relaxed
             : one_in(2) ? Way::buffered
                         : Way::push,
      .divergent = divergent,
      .pause_odds = one_in(2) ? 0U : 2000U,
      .salt = static_cast<u32>(random()),
      .bytes = u64{1} << (!gpu ? 20 : (cramped ? 24 : 31) - halvings)};
  switch (random() % 12) {  // Mostly small records, which make the most claims and checks.
    case 0:
      return run_round<Record<100>>(round);
    case 1:
      return run_round<Record<64>>(round);
    case 2:
      return run_round<Record<12>>(round);
    case 3:
      return run_round<Record<16>>(round);
    case 4:
      return relaxed ? run_round<Record<24>>(round) : run_round<Record<8>>(round);
    default:
      return run_round<Record<8>>(round);
  }
}

}  // namespace soak
