// How the threads of a group share one stage without a barrier.
//
// `head` hands out numbered places. Each `Capacity` of them make a round, and the stage holds one
// round at a time. Whoever fills the last place of a round publishes it and opens the next.
#pragma once

#include <hoststream/detail/atomics.hpp>
#include <hoststream/detail/platform.hpp>
#include <hoststream/detail/stage_barrier.hpp>

namespace hoststream::detail {

struct StageState {
  u64 barrier;
  Shared<u32> head;     ///< The next place to hand out.
  Shared<u32> open;     ///< The first place of the round that the stage holds.
  Shared<u32> filled;   ///< Places done in that round; above bit 16, those that a flush left empty.
  Shared<u32> members;  ///< Threads that have not left.
  Shared<u32> cancelled;
  u32 producer;  ///< The first member's index, so that all publish to one partition.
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
    for (u32 done = 0; done < lanes_.size();) {
      const u32 index = (first + done) % Capacity;
      const u32 count = smaller(lanes_.size() - done, Capacity - index);
      enter(first + done - index);
      if (lanes_.rank() - done < count) write(index + lanes_.rank() - done);
      fill(first + done - index, count);
      done += count;
    }
  }

  /// Returns once every place handed out so far has been published.
  HOSTSTREAM_INLINE void flush() {
    u32 head = 0;
    lanes_.sync();
    if (lanes_.leads()) {
      do {
        head = load<Scope::block>(state_.head);
      } while (!replace<Scope::block>(state_.head, head, head + (0 - head) % Capacity));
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
  HOSTSTREAM_INLINE void await(u32 round) {
    // Acquires the release in `fill`: the last round was read before this one is written.
    while (!not_after(round, load<Scope::block, Order::acquire>(state_.open))) pause(128);
    lanes_.sync();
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
