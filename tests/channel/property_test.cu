#include <cstdlib>
#include <random>

#include "support/samples.cuh"

namespace {

enum class Ending : unsigned char { by_itself, stop, cancel };

template <class T>
void run_drawn_case(std::mt19937& random) {
  const auto draw = [&](u32 low, u32 high) { return low + random() % (high - low + 1); };
  const Grid grid{static_cast<u32>(draw(1, scaled(24, 3))),
                  static_cast<u32>(draw(1, scaled(130, 3)))};
  const std::size_t capacity = (sizeof(T) << draw(0, 11)) + draw(0, sizeof(T) - 1);
  const hoststream::Options options{
      .capacity_bytes = capacity,
      .partitions = static_cast<int>(draw(1, 3)),
      .overflow = static_cast<Overflow>(draw(0, 1)),
      .batch_bytes = draw(0, capacity),
      .linger = std::chrono::microseconds(draw(0, 100)),
  };
  const auto path = static_cast<Path>(draw(0, 2));
  const auto ending = static_cast<Ending>(draw(0, 2));
  const bool pull = draw(0, 1) == 0;
  const u64 moment = draw(1, 1000);
  const u32 each = ending == Ending::by_itself ? draw(1, scaled(3, 300)) : until_stopped;

  Rig<T> rig(options, grid,
             {hoststream::detail::make_cursor(0U - draw(0, 999), 0U - draw(0, 999))});
  const auto see = [&](const T& sample) {
    rig.ledger.see(sample);
    if (rig.ledger.count != moment) return;
    if (ending == Ending::stop) rig.channel.request_stop();
    if (ending == Ending::cancel) rig.channel.cancel();
  };
  if (!pull) rig.channel.subscribe(see);
  rig.flood(each, path);
  if (pull) {
    rig.producers.close(rig.channel);
    while (const auto lease = rig.channel.receive()) std::ranges::for_each(lease, see);
  }
  const Stats stats = rig.finish();

  rig.answers.check_against(stats);
  CHECK(stats.delivered == rig.ledger.count);
  CHECK(rig.ledger.wrong == 0);
  if (ending != Ending::cancel) CHECK(stats.discarded == 0);
  if (options.overflow == Overflow::block) {
    CHECK(stats.dropped == 0);
    rig.ledger.check_gapless();
    if (ending == Ending::by_itself) rig.ledger.check_complete(each);
  }
}

}  // namespace

TEST_SUITE_BEGIN("properties");

// Pass --rand-seed=N for other cases.
TEST_CASE("the promises hold for drawn sizes, capacities, threads, policies and endings") {
  const u32 first = doctest::getContextOptions()->rand_seed;
  for (u32 seed = first; seed < first + 150; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const auto size = random() % 3;
    if (size == 0) run_drawn_case<Sample<3>>(random);
    if (size == 1) run_drawn_case<Sample<16>>(random);
    if (size == 2) run_drawn_case<Sample<100>>(random);
  }
}

TEST_SUITE_END();
