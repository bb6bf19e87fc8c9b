// Runs a tap's kernels as blocks of host threads, so that the sanitizers see their barriers, their
// helpers and their moves.
#include "tap/sending.hpp"
#include "tap/support.cuh"

namespace taps {
namespace {

using namespace hoststream::detail::tap;

/// Launches as the CUDA launcher does, with three threads in a block and two helpers.
class GridLauncher final : public Launcher {
 public:
  bool launch(const Sending& sending, Stream /*stream*/) override {
    last = sending;
    const bool small = sending.from.bytes <= largest_small_buffer;
    launch_on(
        nullptr, {small ? 1U : 3U, 3}, BODY {
          const hoststream::detail::Members<Thread> block(t);
          if (small) {
            send_small(sending, block);
          } else if (t.index < t.size()) {
            send_large(sending, block);
          } else {
            help(sending.rings, block);
          }
        });
    return true;
  }

  static inline thread_local Sending last;
};

Seams in_blocks() { return {.launcher = std::make_shared<GridLauncher>()}; }

}  // namespace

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
