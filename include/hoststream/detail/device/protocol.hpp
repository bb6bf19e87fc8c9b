// The producer's half of the protocol, for one thread: claim, wait for room, commit.
// The host's half is runtime/channel/commits.hpp.
//
// A kernel pays for every instruction and register of a push, even for those that never run. So a
// push is one loop, in each *turn* of which its Claim takes a step, and no step stands there twice.
// Under Overflow::block, the first turn is as a rule the only one.
#pragma once

#include <hoststream/detail/device/gate.hpp>
#include <hoststream/detail/device/waiting.hpp>
#include <hoststream/detail/wire/packet.hpp>
#include <hoststream/push_result.hpp>

namespace hoststream::detail {

/// What a thread wants to claim, and how it waits for that.
struct Demand {
  u32 length;                   ///< Places in the ring, no more than `largest_claim`.
  u32 records;                  ///< What counts as lost if it gets none.
  u32 unit_bytes;               ///< The size of a place.
  bool holds = false;           ///< It acts for a part of a warp, and keeps that warp whole.
  bool wants_packet = false;    ///< It is one record that needs no release.
  bool fits = true;             ///< If not, nothing is claimed, and the records are only counted.
  Loss loss = dropped_records;  ///< As what they are counted.
  bool staged = false;          ///< If so, the caller counts what a cancel loses.
  /// For a group's stage: a word that the claim changes for as long as it holds its warp.
  Shared<u32>* pulse = nullptr;
  bool may_drop =
      true;  ///< False if the ring is known to block, which leaves a quarter of the code out.
};

/// How a claim stands, in one word that a leader can pass to its lanes.
struct Outcome {
  static constexpr u32 no_room = 1U << 31;

  HOSTSTREAM_INLINE bool granted() const { return (bits & no_room) == 0; }
  /// Gives as many bits of a granted claim's position as its offset needs.
  HOSTSTREAM_INLINE u32 position() const { return bits; }
  HOSTSTREAM_INLINE bool pending() const { return !granted() && (bits & 0xfc) != 0; }
  /// Gives the result of a claim that is not pending.
  HOSTSTREAM_INLINE PushResult result() const {
    return static_cast<PushResult>(granted() ? 0 : bits % 4);
  }

  u32 bits;
};

/// One attempt to get places in the ring. In each turn, call `advance`. If it is
/// then granted, write the places, and commit them. Last, call `serve_others`.
class Claim {
 public:
  /// A thread that does not lead its group gets a claim that is over, and so does nothing.
  HOSTSTREAM_INLINE Claim(Target target, const Demand& demand, bool leads = true)
      : control_(target.control), high_(target.high) {
    if (leads)
      state_ = !demand.fits                                             ? peeking | retried
               : demand.may_drop && (target.handle & handle_drops) != 0 ? peeking
                                                                        : admitted;
  }

  /// A granted claim as one word, from which `resume` makes it again.
  HOSTSTREAM_INLINE u64 suspend() const { return start_ << 1 | (is(asks) ? 1 : 0); }
  HOSTSTREAM_INLINE void resume(u64 word) {
    state_ = word % 2 != 0 ? has_room | asks : has_room;
    start_ = word >> 1;
  }

  HOSTSTREAM_INLINE bool granted() const { return is(has_room); }
  /// True if it is granted, and may go as a packet.
  HOSTSTREAM_INLINE bool has_packet() const { return is(packet_is_free); }
  HOSTSTREAM_INLINE bool over() const {
    return !is(peeking | crediting | admitted | waiting | has_room | tallying);
  }
  HOSTSTREAM_INLINE Outcome outcome() const {
    return {granted() ? position(start_) & ~Outcome::no_room : state_ | Outcome::no_room};
  }
  HOSTSTREAM_INLINE Cursor start() const { return start_; }
  /// It may be read once the claim is granted.
  HOSTSTREAM_INLINE const Ring& ring() const { return control_->ring; }

  /// Takes one step, and pauses if it has to wait.
  HOSTSTREAM_INLINE void advance(const Demand& demand) {
    if (over()) return;
    if (!check_permit()) return;
    const Cursor stride = step(demand.length);
    const bool adds = is(peeking | crediting | admitted);
    Word& counter =
        (&control_->cursor)[!demand.may_drop || is(admitted) ? 0 : 1];  // Or the credits.
    const Cursor before =
        adds ? fetch_add<Scope::device>(counter, demand.may_drop && is(peeking) ? 0 : stride) : 0;
    // These loads travel together with the add, as long as nothing before them uses its result.
    const Cursor gate = load_gate(*control_);
    const auto reach = static_cast<u32>(load<Scope::device, gate_acquire>(control_->reach));
    start_ = (adds ? 0 : start_) | before;
    state_ = (state_ & ~from_gate) | (ticket(gate) & from_gate);
    const Cursor left = gate - stride - start_;
    u32 duration = 1000;
    if (!demand.may_drop || is(admitted | waiting)
            ? look_for_room(demand, left, reach - ticket(start_), duration)
            : seek_admission(demand, left))
      return;
    const bool holds = demand.holds && !is(ticket(gate_sleep) | held_in_vain);
    if (on_gpu && holds && demand.pulse != nullptr) fetch_add<Scope::block>(*demand.pulse, 2U);
    pass_time(duration, holds);
  }

  /// Takes the steps that a push under `drop` needs before its claim, unless one must be waited
  /// for.
  HOSTSTREAM_INLINE void take_credits(const Demand& demand) {
    if (is(peeking)) advance(demand);
    if (is(crediting)) advance(demand);
  }

  /// Publishes the places, of which the first `count` have been written.
  HOSTSTREAM_INLINE void commit(u32 count, u32 padding) const {
    const auto word = CommitWord::of(ring().lap(ticket(start_)), position(start_), count, padding);
    // Acquired by the host's `committed`; protects the records and all that was written before
    // them.
    store<Scope::system, Order::release>(ring().commit_word(ticket(start_)), word.bits);
  }

  /// Writes and publishes one record, with no fence. `words` is the ring's `packet_words`.
  template <u32 Length>
  HOSTSTREAM_INLINE void send_packet(const Payload<Length>& payload,
                                     u32 words = Packet<Length>::size) const {
    const auto packet =
        Packet<Length>::of(ring().packet_lap(ticket(start_)), position(start_), payload);
    Word* const to = ring().packet(ticket(start_), words);
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < Packet<Length>::size; i += 2) {
      if (i < words) store_pair(to + i, {packet.words[i], packet.words[i + 1]});
    }
  }

  /// Crosses the link if it is this thread's turn to do so for all. It never waits, and writes only
  /// memory that rests with the anchor, since a committed claim protects nothing.
  ///
  /// Committed claims move the gate before anybody needs that: at each milestone, in each quarter
  /// of the ring, and in each tick, which brings a cancel to a kernel that pushes rarely.
  HOSTSTREAM_INLINE void serve_others(const Demand& demand) {
    if (!is(waiting | has_room | tallying | cancelled)) return;
    const Cursor end = start_ + step(demand.length);
    const Cursor changed = granted() ? start_ ^ end : 0;
    const u32 milestone = ticket(changed) & milestone_tickets;
    Tally& tally = control_->tallies[demand.loss];
    const bool queued = demand.may_drop && is(tallying);
    if ((milestone | (position(changed) & (0 - racy(ring().capacity)) / 4) | (state_ & asks)) !=
            0 &&
        (!queued || fetch_or<Scope::device, gate_acquire>(tally.served, u64{1}) % 2 == 0)) {
      // Whoever sees a commit that this lets through, sees this claim's too.
      fetch_add<Scope::device, gate_release>(control_->reach, u64{milestone});
      HostControl& host = *racy(ring().host);
      if (!queued) store<Scope::system>(host.wanted, end);
      if (queued) {
        start_ = load<Scope::device, Order::acquire>(tally.queued);
        store<Scope::system>(host.lost[demand.loss], load<Scope::device>(tally.lost));
      }
      move_gate(*control_, host);
      if (queued) {
        // Orders this count before the next, and the move before the looks of those who wait for
        // it.
        store<Scope::device, Order::release>(tally.served, start_);
        start_ = 1;  // A place that has been served.
      }
    }
    // A sleeping lane wakes only when the rest of its warp yields.
    constexpr u32 sleepers = ticket(gate_yield | (every_loop_yields ? 0 : gate_sleep));
    if (on_gpu && (state_ & sleepers) == sleepers) pause(0);
    state_ &= ~(asks | has_room | packet_is_free);
  }

 private:
  /// The bits of `state_`. Until it is a PushResult, it has one from `peeking` to `tallying`.
  enum State : u32 {
    cancelled = static_cast<u32>(PushResult::cancelled),
    peeking = 1U << 2,    ///< Under `drop`, it looks whether there are credits ...
    crediting = 1U << 3,  ///< ... and takes them.
    admitted = 1U << 4,   ///< It makes the claim.
    waiting = 1U << 5,
    has_room = 1U << 6,
    tallying = 1U << 7,  ///< It waits in a tally's queue.
    retried = 1U << 8,   ///< If it finds no credits now, it is dropped.
    asks = 1U << 9,      ///< It has to cross the link.
    packet_is_free = 1U << 10,
    /// A queue is served within microseconds, unless by a lane that this one holds up. So the turns
    /// in it are counted, and the carry ends the holding. It ends for good: with each new pulse,
    /// those who wait for the stage would hold their warps anew.
    one_turn = 1U << 19,
    held_in_vain = 1U << 28,
    from_gate = ticket(gate_cancelled | gate_sleep | gate_yield)
  };

  HOSTSTREAM_INLINE bool is(u32 any_of) const { return (state_ & any_of) != 0; }

  /// Reads a member of the ring after the commit, when a later channel may be writing it. Either
  /// value will do.
  template <class T>
  HOSTSTREAM_INLINE static T racy(const T& member) {
#ifdef __CUDA_ARCH__
    return member;
#else
    return __atomic_load_n(&member, __ATOMIC_RELAXED);
#endif
  }

  /// Finds out whether the channel was alive within this *tick* of 2^20 nanoseconds, as a rule from
  /// the L1 cache. A retired channel's permit has another generation, so a late producer does not
  /// change it. A claim that has been made goes on even then, and finds the gate cancelled.
  HOSTSTREAM_INLINE bool check_permit() {
    const u64 cached = load_cached(control_->permit);
    const u64 fresh = make_cursor(high_, static_cast<u32>(steady_clock() >> 20));
    if (cached == fresh) return true;
    // The acquire drops the old permit from the L1 cache, and with it an earlier generation's ring.
    const u64 found = compare_exchange<Scope::device, Order::acquire>(
        control_->permit, make_cursor(high_, position(cached)), fresh);
    if (position(found) == position(cached)) state_ |= asks;
    if (ticket(found) == high_ || is(waiting)) return true;
    state_ = cancelled;
    return false;
  }

  /// Returns false if the claim has to pause, for `duration`. Only the claim that straddles the
  /// gate polls the host, and one other in each tick, in case that one's lane is held up. The
  /// others pause for about as long as the link needs to carry what lies between them and the gate.
  HOSTSTREAM_INLINE bool look_for_room(const Demand& demand, Cursor left, u32 in_reach,
                                       u32& duration) {
    if (is(ticket(gate_cancelled))) {
      // The host's audit counts the places that will never be committed.
      const u32 refused = demand.staged ? 0 : demand.records;
      if (!demand.staged) fetch_add<Scope::device, gate_release>(control_->refused, u64{refused});
      if (demand.length != refused)
        fetch_add<Scope::device, gate_release>(control_->abandoned, u64{demand.length - refused});
      state_ = cancelled | asks;  // That tells the host that there is something to count.
      return true;
    }
    const bool has_waited = is(waiting);
    state_ &= ~(admitted | waiting);
    if (static_cast<int>(sign_of(left) | in_reach) >= 0) {
      state_ |= has_room;
      // While less than half of the tickets are in use, the host is done with what this packet
      // carried a lap ago. A host that is further behind reads fenced claims faster anyway.
      if (demand.wants_packet &&
          all_true((ticket(left) * 16) >> ring().packet_bits >= 16, demand.length == 1))
        state_ |= packet_is_free;
      return true;
    }
    state_ |= waiting;
    const auto behind = static_cast<int>(0 - position(left));
    duration = smaller<u32>(behind > 0 ? behind : 0, (1U << 20) / demand.unit_bytes) *
               demand.unit_bytes / 64;
    if (static_cast<int>(sign_of(left + step(demand.length)) | in_reach) >= 0) {
      state_ |= asks;
      duration = has_waited ? ring().poll_nanoseconds : 0;
    }
    return false;
  }

  /// A claim cannot be undone. So under `drop` it first takes credits, which can be given back, and
  /// then never waits for the consumer. Looking first keeps a crowd's failed attempts from using up
  /// the credits for ever. After a cancel it is admitted, so that its claim meets that.
  ///
  /// If there are none, it queues for a fresh read of the limit, and tries once more. If it is then
  /// dropped, it queues until the host has been told. Any one of those who wait serves them all.
  /// Returns false if it has to pause.
  HOSTSTREAM_INLINE bool seek_admission(const Demand& demand, Cursor left) {
    Tally& tally = control_->tallies[demand.loss];
    if (!is(tallying)) {
      if (demand.fits && static_cast<int>(sign_of(left) & ~state_) >= 0) {
        state_ += state_ & (peeking | crediting);  // Each becomes the next bit.
        return true;
      }
      fetch_add<Scope::device>(control_->credits,
                               is(crediting) ? make_cursor(~1U, 0 - demand.length) : 0);
      fetch_add<Scope::device>(tally.lost, u64{is(retried) ? demand.records : 0});
      start_ = fetch_add<Scope::device, Order::release>(tally.queued, u64{2}) | 1;
      state_ = (state_ & retried) | tallying;
    }
    const u64 served = load<Scope::device, gate_acquire>(tally.served);
    if (!is(held_in_vain)) state_ += one_turn;
    state_ &= ~asks;
    if (served > start_) {
      state_ = is(retried) ? static_cast<u32>(PushResult::dropped) : peeking | retried;
      return true;
    }
    if (served % 2 != 0) return false;
    state_ |= asks;
    return true;
  }

  DeviceControl* control_;
  u32 high_;  // The upper half of the handle.
  u32 state_ = 0;
  Cursor start_ = 0;  // Of the claim. Before that, the credits, or the place in a tally's queue.
};

/// Takes turns until a claim is granted or over, for a caller that cannot write inside the loop. If
/// it is granted, that caller writes the places and calls `conclude`. All of `lanes` call this, and
/// call `meanwhile` between the turns.
template <class L, class Meanwhile>
HOSTSTREAM_INLINE Outcome await_room(Claim& made, const L& lanes, const Demand& demand,
                                     Meanwhile meanwhile) {
  Outcome outcome{};
  repeat_until([&] {
    made.advance(demand);
    outcome = {lanes.from_leader(made.outcome().bits)};
    if (!outcome.granted()) made.serve_others(demand);
    if (!outcome.pending()) return true;
    meanwhile();
    return false;
  });
  return outcome;
}

HOSTSTREAM_INLINE void conclude(Claim& made, const Demand& demand) {
  made.commit(demand.length, 0);
  made.serve_others(demand);
}

}  // namespace hoststream::detail
