// Three producers and a host on one tiny ring, running the real protocol.hpp, gate.hpp,
// publish.hpp, staging.hpp, commits.hpp and runs.hpp. Records are Relacy variables, so one that
// could be seen half written, or overwritten while it is read, is a data race. A packet that is
// torn or stale fails an assertion. A wait that never ends is a livelock.
#pragma once

#include <algorithm>
#include <array>
#include <hoststream/detail/device/publish.hpp>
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
  u32 longest = 3;        ///< The most records and padding in one claim.
  u32 pushes = 4;         ///< By each producer.
  u32 packet_length = 0;  ///< The words of a record that may go as a packet.
  bool ticket_wraps = false;
  bool position_wraps = false;
  bool drops = false;
  bool ticks = false;   ///< Time passes, so permits are renewed. That would hide a missing poll.
  bool late = false;    ///< The last producer has the handle of an earlier generation.
  bool drains = false;  ///< Producers check the horizon. That orders them, and could hide a race.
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
    ring_.host = &host_;
    ring_.capacity = scenario.capacity;
    ring_.slot_bits = scenario.slot_bits;
    ring_.packets = commits_.data() + ring_.slots();
    ring_.packet_bits = scenario.packet_length != 0 ? scenario.slot_bits - 1 : no_packets;
    ring_.packet_words =
        scenario.packet_length != 0 ? words_in_packet(scenario.packet_length * sizeof(u64)) : 0;
    RL_ASSERT(ring_.capacity + scenario.longest - 1 <= data_.size() &&
              ring_.slots() + ring_.slots() / 2 * ring_.packet_words <= commits_.size());
    handle_ =
        one_generation | reinterpret_cast<u64>(&anchor_) | (scenario.drops ? handle_drops : 0);
    RL_ASSERT(controls_of(handle_) == &device_);
    // Some executions have only one kind of claim, or nearly so, which leaves the other's laps old.
    if (scenario.packet_length != 0) relaxed_in_eight_ = std::array{0, 1, 4, 7, 8}.at(rl::rand(5));

    read_ = make_cursor(scenario.ticket_wraps ? just_below_wrap() : 0,
                        scenario.position_wraps ? just_below_wrap() : 0);
    reset_partition(ring_, device_, read_);
    store<Scope::device>(device_.permit, make_cursor(ticket(handle_), 0));
    store<Scope::system>(released_, read_);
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
      fetch_or<Scope::system>(host_.limit, gate_cancelled);
    }
  }

  /// Balances the books once every thread has returned.
  void audit() {
    const Unread unread = count_unread(ring_, read_);
    const u64 refused = load<Scope::device>(device_.refused);
    const u64 abandoned = refused + load<Scope::device>(device_.abandoned);
    const Cursor cursor = load<Scope::device>(device_.cursor);
    RL_ASSERT(total(&Tallies::accepted) == total(&Tallies::delivered) + unread.records);
    RL_ASSERT(total(&Tallies::dropped) == load<Scope::system>(host_.lost[dropped_records]));
    RL_ASSERT(total(&Tallies::refused) == refused);
    RL_ASSERT(position(read_ + unread.steps + abandoned) == position(cursor));
    if (scenario_.host != Host::cancels) {
      RL_ASSERT(abandoned == 0 && !producer_blocked(ring_));
      RL_ASSERT(!scenario_.drops || load<Scope::device>(device_.credits) == cursor);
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
    u32 refused = 0;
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

  [[nodiscard]] bool is_late(u32 producer) const {
    return scenario_.late && producer == producers - 1;
  }

  /// Publishes `count` records, each of which is `source(i)`.
  template <class Source>
  PushResult push(u32 producer, u32 count, bool relaxed, Source source) {
    const u32 padding = scenario_.messages || relaxed ? 0 : rl::rand(scenario_.longest - count + 1);
    const auto write = [&](const Claim& made, u32 start) {
      if (made.has_packet()) {
        return scenario_.packet_length == 1 ? made.send_packet(payload_of<1>(source(0)))
                                            : made.send_packet(payload_of<4>(source(0)));
      }
      for (u32 i = 0; i < count; ++i) data_[place(start, i)](RL_INFO) = source(i);
    };
    const Demand demand{.length = count + padding,
                        .records = count,
                        .unit_bytes = sizeof(u32),
                        .wants_packet = relaxed};
    const Cursor tail_before = load<Scope::system, Order::acquire>(released_);
    const Target target(is_late(producer) ? handle_ - one_generation : handle_);
    const Published made = publish(target, OneLane{}, demand, count, write);
    if (made.result == PushResult::ok && scenario_.drains) {
      // A drain that follows this push searches up to the horizon, from wherever the poller was.
      const Cursor from =
          rl::rand(2) == 0 ? load<Scope::system, Order::acquire>(released_) : tail_before;
      RL_ASSERT(!not_after(ticket(from), ticket(made.start)) ||
                !not_after(horizon(ring_, from), ticket(made.start)));
    }
    return made.result;
  }

  /// Every byte of every word follows from the record.
  template <u32 Length>
  static Payload<Length> payload_of(u32 record) {
    Payload<Length> payload{};
    for (u32 i = 0; i < Length; ++i) payload.words[i] = (record + i) * 0x0101010101010101ULL;
    return payload;
  }

  void push_directly(u32 producer) {
    Tallies& tallies = tallies_[producer];
    bool cancelled = is_late(producer);
    for (u32 pushes = 0; pushes < scenario_.pushes; ++pushes) {
      const bool relaxed = relaxed_in_eight_ != 0 && rl::rand(8) < relaxed_in_eight_;
      const u32 count = relaxed ? 1 : 1 + rl::rand(scenario_.longest);
      const PushResult result =
          push(producer, count, relaxed, [&](u32) { return next_record(producer); });
      RL_ASSERT(!cancelled || result == PushResult::cancelled);
      cancelled = result == PushResult::cancelled;
      if (cancelled && !is_late(producer)) {
        RL_ASSERT(scenario_.host == Host::cancels);
        tallies.refused += count;
      }
      if (result == PushResult::dropped) {
        tallies.dropped += count;
        RL_ASSERT(scenario_.drops &&
                  load<Scope::system>(host_.lost[dropped_records]) >= tallies.dropped);
      }
    }
  }

  void push_staged(u32 producer) {
    const auto publish_stage = [this, producer](u32 count) {
      RL_ASSERT(push(producer, count, false, [&](u32 i) -> u32 { return staged_[i](RL_INFO); }) ==
                PushResult::ok);
      for (u32 i = 0; i < count; ++i) ++tallies_[staged_[i](RL_INFO) % producers].published;
    };
    Rounds<stage_capacity, decltype(publish_stage)> rounds(stage_, Lanes::sharing(&stage_),
                                                           publish_stage);
    for (u32 pushes = 1; pushes <= scenario_.pushes; ++pushes) {
      rounds.add([&](u32 index) { staged_[index](RL_INFO) = next_record(producer); });
      if (pushes == scenario_.pushes || rl::rand(3) == 0) {
        rounds.flush();
        RL_ASSERT(tallies_[producer].published == pushes);
      }
    }
  }

  template <u32 Length>
  Run read_and_unpack(u32 enough) {
    return read_mixed_run<Length>(
        ring_, read_, enough, [&](u32 offset, const Packet<Length>& packet) {
          const u32 record = packet.payload(0) & 0xff;
          for (u32 i = 0; i < Length; ++i)
            RL_ASSERT(packet.payload(i) == payload_of<Length>(record).words[i]);
          data_[offset](RL_INFO) = record;
        });
  }

  bool deliver() {
    const u32 to_end = ring_.capacity - ring_.offset(position(read_));
    const u32 enough = 1 + rl::rand(scenario_.messages ? to_end : ring_.capacity);
    const Run run = scenario_.packet_length == 0   ? read_run(ring_, read_, enough)
                    : scenario_.packet_length == 1 ? read_and_unpack<1>(enough)
                                                   : read_and_unpack<4>(enough);
    RL_ASSERT(!run.misplaced);
    if (run.end == read_) return false;
    for (u32 i = 0; i < run.count; ++i) {
      const u32 record = data_[place(position(read_), i)](RL_INFO);
      RL_ASSERT(record / producers == tallies_[record % producers].delivered++);
    }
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
    if (scenario_.drains) store<Scope::system, Order::release>(released_, read_);
    return true;
  }

  alignas(anchor_alignment) ChannelAnchor anchor_;
  DeviceControl device_;
  HostControl host_;
  std::array<Word, 32> commits_;
  std::array<rl::var<u32>, 16> data_;
  StageState stage_;
  std::array<rl::var<u32>, stage_capacity> staged_;
  Shared<u32> finished_;
  Word released_;

  const Scenario& scenario_;
  Ring& ring_ = device_.ring = {};
  u64 handle_ = 0;
  Cursor read_ = 0;
  u32 relaxed_in_eight_ = 0;
  std::array<Tallies, producers> tallies_;
};

}  // namespace hoststream::detail
