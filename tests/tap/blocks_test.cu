// What the blocks of a tap's kernels do together.
#include "tap/grid_launcher.cuh"

namespace taps {

TEST_SUITE_BEGIN("cpu-only");

TEST_CASE("blocks of several kernels share their copies out, under block and under drop") {
  for (const Overflow overflow : {Overflow::block, Overflow::drop}) {
    Arrivals arrivals;
    Tap tap = make_tap({.capacity_bytes = 2 * MiB, .overflow = overflow}, in_blocks());
    arrivals.subscribe_to(tap);
    const Stats stats = send_a_mix(tap, 3, 20, MiB);
    CHECK(stats.delivered + (overflow == Overflow::drop ? stats.dropped : 0) == 60);
    arrivals.expect(stats.delivered);
  }
}

TEST_CASE("blocks of several kernels take turns to move buffers") {
  HeldCopy held;
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = MiB}, held.in(in_blocks()));
  arrivals.subscribe_to(tap);
  std::vector<std::jthread> senders(3);
  for (u32 sender = 0; sender < senders.size(); ++sender) {
    senders[sender] = std::jthread([&tap, sender] {
      for (u32 index = 0; index < 10; ++index)
        Part{0, 300 * KiB + index, index, sender}.send(tap, nullptr);
    });
  }
  senders.clear();
  CHECK(arrivals.count >= 27);  // The ring holds three.
  held.let_go();
  tap.finish();
  arrivals.expect(30);
}

TEST_CASE("a kernel of a tap that is gone does not harm the next tap in its memory") {
  std::vector<Sending> stale;
  for (const u32 bytes : {64U, MiB}) {
    Tap old = make_tap({.capacity_bytes = 2 * MiB}, in_blocks());
    Part{0, bytes}.send(old, nullptr);
    stale.push_back(GridLauncher::last);
  }
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = 2 * MiB}, in_blocks());
  arrivals.subscribe_to(tap);
  for (u32 index = 0; index < 6; ++index) {
    Part{5, MiB, index}.send(tap, nullptr);
    GridLauncher().launch(stale[index % 2], nullptr);
  }
  CHECK(tap.finish().delivered == 6);
  arrivals.expect(6);
}

TEST_SUITE_END();

}  // namespace taps
