// Three producers and a host on one tiny ring, running the real protocol.hpp, gate.hpp,
// relaxed.hpp, staging.hpp, commits.hpp and runs.hpp. Records are Relacy variables, so one that
// could be seen half written, or overwritten while it is read, is a data race. A packet that is
// torn or stale fails an assertion. A wait that never ends is a livelock.
#pragma once

#include <algorithm>
#include <array>
#include <hoststream/detail/device/relaxed.hpp>
#include <hoststream/detail/device/staging.hpp>
#include <string_view>
#include <utility>

#include "channel/runs.hpp"

namespace hoststream::detail {

enum class Host : Byte {
  consumes,
  idles,   ///< Takes nothing while producers run.
  pauses,  ///< Runs a feed's readers for one slice of a Resident.
  cancels  ///< Consumes for a while, then cancels and takes no more.
};

struct Scenario {
  std::string_view name;
  u32 capacity = 4;
  u32 slot_bits = 2;
  u32 longest = 3;  ///< The most records and padding in one claim.
  u32 pushes = 4;   ///< By each producer.
  u32 packet_words = 0;
  bool ticket_wraps = false;
  bool position_wraps = false;
  bool drops = false;
  bool two_steps = false;  ///< Even without `drops`.
  bool staged = false;
  bool messages = false;  ///< A claim does not wrap, but runs on past the ring's end.
  bool feed = false;
  u32 lag = 0;  ///< Of a feed's tail.
  Host host = Host::consumes;
};

/// One execution of a scenario. Plain members are the check's own books: Relacy's threads are
/// fibers, so these need no synchronization, and add none that could hide a race.
class Model {
 public:
  static constexpr u32 producers = 3;

  explicit Model(const Scenario& scenario) : scenario_(scenario) {
    ring_.anchor = &anchor_;
    ring_.status = &status_;
    ring_.device = &device_;
    ring_.host = &host_;
    ring_.commits = commits_.data();
    ring_.capacity = scenario.capacity;
    ring_.slot_bits = scenario.slot_bits;
    ring_.packet_words = scenario.packet_words;
    ring_.drops = scenario.drops;
    ring_.two_steps = scenario.drops || scenario.two_steps;
    ring_.cursor = ring_.two_steps ? &device_.cursor : anchor_.cursors;
    RL_ASSERT(ring_.capacity + scenario.longest - 1 <= data_.size() &&
              ring_.slots() + ring_.packet_slots() * ring_.packet_words <= commits_.size());
    // Some executions have only one kind of claim, or nearly so, which leaves the other's laps old.
    if (scenario.packet_words != 0) relaxed_in_eight_ = std::array{0, 1, 4, 7, 8}.at(rl::rand(5));

    read_ = make_cursor(scenario.ticket_wraps ? just_below_wrap() : 0,
                        scenario.position_wraps ? just_below_wrap() : 0);
    store<Scope::device>(device_.gate, reset_partition(ring_, read_));
    horizon_seen_ = horizon(ring_);
    for (Word* word :
         {&anchor_.cursors[0], &device_.cursor, &device_.credits, &device_.known_tail}) {
      store<Scope::device>(*word, read_);
    }
    store<Scope::block>(stage_.head, 0 - 2 * stage_capacity);
    store<Scope::block>(stage_.open, 0 - 2 * stage_capacity);
  }

  void run_device(u32 producer) {
    if (scenario_.staged) {
      push_staged(producer);
    } else {
      push_directly(producer);
    }
    fetch_add<Scope::system, Order::release>(finished_, 1U);
  }

  void run_host() {
    if (scenario_.host == Host::consumes) {
      for (;;) {
        const bool no_more_commits = load<Scope::system, Order::acquire>(finished_) == producers;
        if (!poll() && no_more_commits) return;
      }
    } else if (scenario_.host == Host::cancels) {
      for (u32 polls = rl::rand(24); polls != 0; --polls) poll();
      fetch_or<Scope::system, Order::release>(status_.requests, request_bits);
    }
  }

  /// Balances the books once every thread has returned.
  void audit() {
    const Unread unread = count_unread(ring_, read_);
    const u64 unsettled = load<Scope::device>(anchor_.unsettled);
    const auto abandoned = static_cast<u32>(unsettled >> 32);
    RL_ASSERT(static_cast<u32>(unsettled) == 0);
    RL_ASSERT(total(&Tallies::accepted) == total(&Tallies::delivered) + unread.records);
    RL_ASSERT(total(&Tallies::dropped) == load<Scope::system>(host_.dropped));
    RL_ASSERT(position(read_ + unread.steps) + abandoned ==
              position(load<Scope::device>(anchor_.cursors[0])));
    // Movers of the gate have taken turns: the last has left it unlocked, and the host agrees.
    const Cursor gate = load<Scope::device>(device_.gate);
    RL_ASSERT((gate & gate_lock) == 0 && tickets_left(make_cursor(horizon(ring_), 0), gate) == 0);
    for (u32 past = 0; past < ring_.slots(); ++past) {
      RL_ASSERT(!committed(ring_, horizon(ring_) + past));
    }
    if (scenario_.host != Host::cancels) {
      RL_ASSERT(abandoned == 0 && !producer_blocked(ring_));
      RL_ASSERT(!ring_.drops || load<Scope::device>(device_.credits) == read_ + unread.steps);
    }
    if (scenario_.host == Host::consumes) RL_ASSERT(unread.steps == 0);
    if (scenario_.host == Host::idles && scenario_.longest == 1) {
      RL_ASSERT(unread.records == smaller(ring_.capacity, ring_.slots()));  // No needless drop.
    }

    // What is left, behind holes too, must be whole and in order as well.
    const auto last = last_committed(ring_, read_);
    RL_ASSERT(last.has_value() == (unread.steps != 0));
    while (const auto next = next_committed(ring_, read_)) {
      // NOLINTNEXTLINE(bugprone-unchecked-optional-access): there is a next one, so there is a last
      RL_ASSERT(not_after(ticket(*next), *last));
      read_ = *next;
      RL_ASSERT(deliver());
    }
    for (const Tallies& tallies : tallies_) RL_ASSERT(tallies.delivered == tallies.accepted);
  }

 private:
  static constexpr u32 stage_capacity = 2;

  /// One producer's records.
  struct Tallies {
    u32 accepted = 0;
    u32 published = 0;
    u32 delivered = 0;
    u32 dropped = 0;
  };

  static u32 just_below_wrap() { return ~0U - rl::rand(8); }

  u32 total(u32 Tallies::* field) const {
    u32 sum = 0;
    for (const Tallies& tallies : tallies_) sum += tallies.*field;
    return sum;
  }

  u32 place(u32 start, u32 index) const {
    return scenario_.messages ? ring_.offset(start) + index : ring_.offset(start + index);
  }

  /// A record says whose it is, and how many that producer had accepted before it.
  u32 next_record(u32 producer) { return tallies_[producer].accepted++ * producers + producer; }

  template <class Source>
  PushResult publish(u32 count, Source source) {
    const u32 padding = scenario_.messages ? 0 : rl::rand(scenario_.longest - count + 1);
    const Claim made = claim(ring_, count + padding, count, sizeof(u32));
    if (made.result != PushResult::ok) return made.result;
    for (u32 i = 0; i < count; ++i) {
      data_[place(position(made.start), i)](RL_INFO) = source(i);
    }
    conclude(ring_, made, count, padding);
    return PushResult::ok;
  }

  /// Every byte of every word follows from the record.
  template <u32 Words>
  static Payload<Words> payload_of(u32 record) {
    Payload<Words> payload{};
    for (u32 i = 0; i < Words - 1; ++i) payload.words[i] = (record + i) * 0x0101010101010101ULL;
    return payload;
  }

  template <u32 Words>
  PushResult push_relaxed(u32 producer) {
    const u32 record = next_record(producer);
    const auto write = [&](u32 start) { data_[ring_.offset(start)](RL_INFO) = record; };
    const PushResult result =
        publish_relaxed(ring_, payload_of<Words>(record), sizeof(u32), {}, write);
    if (result != PushResult::ok) --tallies_[producer].accepted;
    return result;
  }

  void push_directly(u32 producer) {
    bool cancelled = false;
    for (u32 push = 0; push < scenario_.pushes; ++push) {
      const bool relaxed = relaxed_in_eight_ != 0 && rl::rand(8) < relaxed_in_eight_;
      const u32 count = relaxed ? 1 : 1 + rl::rand(scenario_.longest);
      const PushResult result = !relaxed
                                    ? publish(count, [&](u32) { return next_record(producer); })
                                : ring_.packet_words == 2 ? push_relaxed<2>(producer)
                                                          : push_relaxed<4>(producer);
      RL_ASSERT(!cancelled || result == PushResult::cancelled);
      cancelled = result == PushResult::cancelled;
      RL_ASSERT(!cancelled || scenario_.host == Host::cancels);
      if (result == PushResult::dropped) {
        tallies_[producer].dropped += count;
        RL_ASSERT(ring_.drops && load<Scope::system>(host_.dropped) >= tallies_[producer].dropped);
      }
    }
  }

  void push_staged(u32 producer) {
    const auto publish_stage = [this](u32 count) {
      RL_ASSERT(publish(count, [&](u32 i) -> u32 { return staged_[i](RL_INFO); }) ==
                PushResult::ok);
      for (u32 i = 0; i < count; ++i) ++tallies_[staged_[i](RL_INFO) % producers].published;
    };
    Rounds<stage_capacity, decltype(publish_stage)> rounds(stage_, anchor_, Lanes::sharing(&stage_),
                                                           publish_stage);
    for (u32 push = 1; push <= scenario_.pushes; ++push) {
      rounds.add([&](u32 index) { staged_[index](RL_INFO) = next_record(producer); });
      if (push == scenario_.pushes || rl::rand(3) == 0) {
        rounds.flush();
        RL_ASSERT(tallies_[producer].published == push);
      }
    }
  }

  template <u32 Words>
  Run read_and_unpack(u32 enough) {
    return read_mixed_run<Words>(ring_, read_, enough, [&](u32 offset, Payload<Words> payload) {
      const u32 record = payload.words[0] & 0xff;
      RL_ASSERT(std::ranges::equal(payload.words, payload_of<Words>(record).words));
      data_[offset](RL_INFO) = record;
    });
  }

  bool deliver() {
    const u32 to_end = ring_.capacity - ring_.offset(position(read_));
    const u32 enough = 1 + rl::rand(scenario_.messages ? to_end : ring_.capacity);
    const Run run = ring_.packet_words == 0   ? read_run(ring_, read_, enough)
                    : ring_.packet_words == 2 ? read_and_unpack<2>(enough)
                                              : read_and_unpack<4>(enough);
    RL_ASSERT(!run.misplaced);
    if (run.end == read_) return false;
    for (u32 i = 0; i < run.count; ++i) {
      const u32 record = data_[place(position(read_), i)](RL_INFO);
      RL_ASSERT(record / producers == tallies_[record % producers].delivered++);
    }
    const u32 horizon_before = std::exchange(horizon_seen_, horizon(ring_));
    RL_ASSERT(not_after(horizon_before, horizon_seen_));
    // A drain searches only up to the horizon, so whoever sees a commit must see one past it. For a
    // packet, that holds only once its producer has ended, which the audit checks.
    RL_ASSERT(relaxed_in_eight_ != 0 || not_after(ticket(run.end), horizon_seen_));
    read_ = run.end;
    return true;
  }

  bool poll() {
    const Cursor tail = read_;
    if (!deliver()) {
      pause(0);
      return false;
    }
    release_until(ring_, tail, read_);
    return true;
  }

  ChannelAnchor anchor_;
  DeviceControl device_;
  HostStatus status_;
  HostControl host_;
  std::array<Word, 32> commits_;
  std::array<rl::var<u32>, 6> data_;
  StageState stage_;
  std::array<rl::var<u32>, stage_capacity> staged_;
  Shared<u32> finished_;

  const Scenario& scenario_;
  Ring ring_{};
  Cursor read_ = 0;
  u32 horizon_seen_ = 0;
  u32 relaxed_in_eight_ = 0;
  std::array<Tallies, producers> tallies_;
};

}  // namespace hoststream::detail
