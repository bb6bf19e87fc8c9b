// How the threads of a group share one stage without a barrier.
//
// `head` hands out numbered places. Each `Capacity` of them make a round, and the stage holds one
// round at a time. Whoever fills the last place of a round publishes it and opens the next.
#pragma once

#include <hoststream/detail/device/lanes.hpp>
#include <hoststream/detail/device/stage_barrier.hpp>
#include <hoststream/detail/device/waiting.hpp>

namespace hoststream::detail {

struct StageState {
  union {
    u64 barrier;   ///< On a GPU: see StageBarrier.
    u32 producer;  ///< On the host: the member whose partition they all publish to.
  };
  Shared<u32> head;     ///< The next place to hand out.
  Shared<u32> open;     ///< The first place of the round that the stage holds.
  Shared<u32> filled;   ///< Places done in that round; above bit 16, those that a flush left empty.
  Shared<u32> members;  ///< Threads that have not left.
  Shared<u32> cancelled;
  /// It rises by 2 while a round waits for room. It is odd once a wait has held its warp in vain.
  Shared<u32> pulse;
};

/// `Publish` is `void(u32 count)`, and is called by all of `lanes`.
template <u32 Capacity, class Publish>
class Rounds {
 public:
  HOSTSTREAM_INLINE Rounds(StageState& state, const Lanes& lanes, Publish publish)
      : state_(state), lanes_(lanes), publish_(publish) {}

  /// Gives each lane a place, and calls `write(index)` on it once that place is free.
  template <class Write>
  HOSTSTREAM_INLINE void add(Write write) {
    u32 first = 0;
    lanes_.sync();
    if (lanes_.leads()) first = fetch_add<Scope::block>(state_.head, lanes_.size());
    first = lanes_.from_leader(first);
    // The places may lie in several rounds.
    u32 done = 0;
    repeat_until([&] {
      const u32 index = (first + done) % Capacity;
      const u32 count = smaller(lanes_.size() - done, Capacity - index);
      enter(first + done - index);
      if (lanes_.rank() - done < count) write(index + lanes_.rank() - done);
      fill(first + done - index, count);
      return (done += count) == lanes_.size();
    });
  }

  /// Returns once every place handed out so far has been published.
  HOSTSTREAM_INLINE void flush() {
    u32 head = 0;
    lanes_.sync();
    if (lanes_.leads()) {
      repeat_until([&] {  // It fails only if another thread succeeds, so it needs no pause.
        head = load<Scope::block>(state_.head);
        return compare_exchange<Scope::block>(state_.head, head, head + (0 - head) % Capacity) ==
               head;
      });
    }
    head = lanes_.from_leader(head);
    const u32 empty = (0 - head) % Capacity;
    if (empty != 0) {
      enter(head - head % Capacity);
      fill(head - head % Capacity, empty << 16 | empty);
    }
    await(head + empty);
  }

  /// Takes the lanes out of the group. The last member to leave publishes what is left.
  HOSTSTREAM_INLINE void leave() {
    u32 members = 0;
    lanes_.sync();
    if (lanes_.leads()) {
      // The last to leave acquires every other member's places, and so flushes them all.
      members = fetch_add<Scope::block, Order::acq_rel>(state_.members, 0 - lanes_.size());
    }
    if (lanes_.from_leader(members) != lanes_.size()) return;
    flush();
    if (lanes_.leads()) StageBarrier::end(state_.barrier);
  }

 private:
  /// The turns of a wait that take about a millisecond.
  static constexpr u32 longest_hold = 4096;

  HOSTSTREAM_INLINE void await(u32 round) {
    // Acquires the release in `fill`: the last round was read before this one is written.
    const auto opened = [&] {
      return not_after(round, load<Scope::block, Order::acquire>(state_.open));
    };
    // The last test keeps ptxas from merging the polled one with that of `repeat_until`.
    if (lanes_.leads() && !opened() && untraced(1) != 0) {
      u32 last_pulse = 0;
      u32 quiet_turns = 0;
      repeat_until([&] {
        if (opened()) return true;
        // A round that does not wait for room may be waiting for a lane that this one holds up.
        const u32 pulse = on_gpu ? load<Scope::block>(state_.pulse) : 1;
        quiet_turns = pulse == last_pulse ? quiet_turns + 1 : 0;
        last_pulse = pulse;
        if (on_gpu && quiet_turns == longest_hold) fetch_or<Scope::block>(state_.pulse, 1U);
        pass_time(128, lanes_.size() < warp_lanes && pulse % 2 == 0);
        return false;
      });
    }
    lanes_.sync();  // The leader's acquire precedes each lane's stores.
  }

  /// Waits for a round in which these lanes have places, and which therefore stays open.
  HOSTSTREAM_INLINE void enter(u32 round) {
    await(round);
    StageBarrier::pass(state_.barrier, StageBarrier::emptied);
  }

  HOSTSTREAM_INLINE void fill(u32 round, u32 places) {
    u32 filled = 0;
    StageBarrier::arrive(state_.barrier, lanes_, places & 0xffff);
    lanes_.sync();
    // Each writer releases its records here, and the last one acquires them all.
    if (lanes_.leads()) filled = fetch_add<Scope::block, Order::acq_rel>(state_.filled, places);
    filled = lanes_.from_leader(filled) + places;
    if ((filled & 0xffff) != Capacity) return;
    StageBarrier::pass(state_.barrier, StageBarrier::filled);
    publish_(Capacity - (filled >> 16));
    lanes_.sync();  // Every lane has passed that phase, so the next one may end.
    StageBarrier::arrive(state_.barrier, lanes_, Capacity);
    lanes_.sync();
    if (lanes_.leads()) {
      store<Scope::block>(state_.filled, 0U);
      store<Scope::block, Order::release>(state_.open, round + Capacity);
    }
  }

  StageState& state_;
  Lanes lanes_;
  Publish publish_;
};

}  // namespace hoststream::detail
