// Runs a tap's kernels as blocks of host threads, so that the sanitizers see their barriers, their
// helpers and their moves.
#pragma once

#include "tap/support.cuh"
#include "tap/tree_sending.hpp"

namespace taps {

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

  bool launch(TreeSending& given, Stream /*stream*/) override {
    const TreeSending* const sending = &given;
    launch_on(
        nullptr, {3, 3}, BODY {
          const hoststream::detail::Members<Thread> block(t);
          Moments* const slots = t.stage<Moments[3]>();
          if (t.index < t.size()) {
            send_tree(*sending, block, slots);
          } else {
            help_with_trees(sending->rings, block, slots);
          }
        });
    return true;
  }

  static inline thread_local Sending last;
};

inline Seams in_blocks() { return {.launcher = std::make_shared<GridLauncher>()}; }

}  // namespace taps
