#include <cstring>

#include "races/plan.hpp"
#include "support/readable.hpp"

namespace {

using namespace racing;

/// Producers, consumers and threads that make random calls, on a channel of records or messages.
template <class T>
class ChannelRace {
 public:
  explicit ChannelRace(Race& race) : race_(race), options_(random_options(race.dice)) {
    options_.on_stall = stalls_.function();
    channel_.emplace(options_);
  }

  void run() {
    Dice& dice = race_.dice;
    // Otherwise the channel is pulled, unless one of the callers subscribes in time.
    if (dice.one_in(2)) subscribe(dice);
    const int producers = dice.between(1, most_producers);
    for (int id = 0; id < producers; ++id) producers_.add([=, this](Dice& d) { produce(d, id); });
    for (int i = dice.between(1, 2); i > 0; --i) receivers_.add([this](Dice& d) { pull(d); });
    for (int i = dice.between(2, 3); i > 0; --i) callers_.add([this](Dice& d) { call(d); });
    bystanders_.add([this](Dice& d) { stand_by(race_, d, over_); });
    race_.start();

    callers_.join();
    if (plan_.ending == Ending::destroyed) {
      race_.expect(eventually([&] { return with_writer_ == producers; }), "writer() returns");
      receivers_leave_ = true;
      receivers_.join();
      destroy();
      producers_.join();
    } else {
      race_.guard([&] { finish(forever); });
      receivers_.join();
      producers_.join();
      check_counts();
      destroy();
    }
    over_ = true;
    bystanders_.join();
  }

 private:
  static constexpr bool messages = std::is_same_v<T, Message>;

  struct Subscriber {
    explicit Subscriber(Race& race) : tally(race) {}
    Tally tally;
    Order order{};
    std::array<Count, 10> sequences{};
    int ends = 0;
    std::atomic<bool> subscribed{false};
  };

  Channel<T>& channel() { return *channel_; }  // NOLINT(bugprone-unchecked-optional-access)

  void subscribe(Dice& dice) {
    std::unique_lock lock(subscribers_mutex_);
    Subscriber& mine = subscribers_.emplace_back(race_);
    lock.unlock();
    const bool concurrent = dice.one_in(2);
    const bool throws_at_end = plan_.throws && dice.one_in(4);
    const SubscribeOptions options{concurrent, [&mine, throws_at_end](const Stats&) {
                                     ++mine.ends;
                                     if (throws_at_end) throw Planned("on_end threw");
                                   }};
    const auto see = [this, &mine, concurrent, salt = dice.seed()](const T& delivered) {
      const Record record = record_in(delivered);
      if (!concurrent) ++calls_that_take_turns_;
      mine.tally.see(record, mine.order);
      act_in_callback((record.check >> 32 ^ salt) % 512);
    };
    try {
      if (dice.one_in(2)) {
        channel().subscribe(see, options);
      } else {
        channel().subscribe_batches(
            [this, &mine, see](Records<T> records) {
              Count& next = mine.sequences.at(records.partition());
              race_.expect(records.sequence() == next, "sequence numbers have no gaps");
              next += records.size();
              for (const T& delivered : records) see(delivered);
            },
            options);
      }
      mine.subscribed.store(true, relaxed);
    } catch (const std::logic_error&) {
      // The consumer had been fixed already, so this subscriber must never be called.
      mine.subscribed.store(false, relaxed);
    }
  }

  /// The destructor waits for callbacks, but they must not use a channel that it has begun with.
  void act_in_callback(Count choice) {
    race_.expect(!destroyed_.load(relaxed), "no callback runs after the destructor");
    if (choice < 2) std::this_thread::sleep_for(3ms);
    if (choice == 2 && plan_.throws) throw Planned("a callback threw");
    if (plan_.ending == Ending::destroyed) return;
    if (choice == 3 && plan_.interrupts) channel().request_stop();
    if (choice == 4 && plan_.interrupts) channel().cancel();
    if (choice == 5) std::ignore = channel().stats();
    if (choice == 6) {
      race_.expect(thrown<std::logic_error>([&] { channel().finish(); }).starts_with("hoststream"),
                   "finish throws in a callback");
    }
  }

  void produce(Dice& dice, unsigned id) {
    dice.dawdle();
    Writer<T> out =
        dice.one_in(2) ? channel().writer() : channel().writer(dice.below(options_.partitions));
    ++with_writer_;
    Count accepted = 0;
    for (unsigned next = 0; next < most_records;) {
      if (dice.one_in(4)) out = Writer<T>(out.handle());
      if (dice.one_in(2) ? out.stop_requested() : out.stop_requested(SingleThread{})) break;
      const std::vector<Record> burst = Record::run(id, next, dice.between(1, 24));
      next += burst.size();
      accepted += push(dice, out, burst);
      dice.dawdle();
    }
    accepted_.fetch_add(accepted, relaxed);
  }

  /// Gives the number of pushes that were not answered `cancelled`.
  Count push(Dice& dice, const Writer<T>& out, const std::vector<Record>& burst) const {
    Count accepted = 0;
    const auto note = [&](PushResult result) { accepted += result != PushResult::cancelled; };
    if constexpr (messages) {
      std::vector<char> bytes(out.max_size() + 1);
      if (plan_.throws && dice.one_in(20)) note(out.push({bytes.data(), bytes.size()}));
      for (const Record& record : burst) {
        std::memcpy(bytes.data(), &record, sizeof record);
        const Message message(bytes.data(), sizeof record + dice.below(32));
        note(dice.one_in(2) ? out.push(message) : out.push(SingleThread{}, message));
      }
    } else if (dice.one_in(2)) {
      for (const Record& record : burst) note(out.push(record));
    } else {
      Stage<Record, 128> stage;
      BufferedWriter buffered(SingleThread{}, out, stage);
      for (const Record& record : burst) {
        note(buffered.push(record));
        if (dice.one_in(10)) buffered.flush();
      }
    }
    return accepted;
  }

  /// Receives until the end, unless the channel turns out to have a subscriber.
  void pull(Dice& dice) {
    dice.dawdle();
    int fd = -1;
    Order order{};
    try {
      fd = dice.one_in(2) ? channel().fd() : -1;
    } catch (const std::logic_error&) {
      return;
    }
    for (bool ended = false; !ended && !receivers_leave_.load(relaxed);) {
      if (fd >= 0 && dice.one_in(2)) readable(fd, 1);
      ended = receive(dice, patient_ && dice.one_in(2) ? forever : dice.timeout(), order);
      dice.dawdle();
    }
  }

  /// Returns true if there will be nothing more to receive.
  bool receive(Dice& dice, Seconds timeout, Order& order) {
    Lease<T> lease;
    try {
      lease = channel().receive(timeout);
    } catch (const std::exception& error) {
      const bool mixed = std::string(error.what()).find("cannot be mixed") != std::string::npos;
      race_.expect(mixed || channel().stats().failed, "receive throws only for a reason");
      return true;
    }
    race_.expect(static_cast<bool>(lease) + lease.timed_out() + lease.ended() == 1,
                 "a lease has records, a timeout or the end");
    for (const T& delivered : lease) pulled_.see(record_in(delivered), order);
    const bool ended = lease.ended();
    if (dice.one_in(2) && !patient_) {
      // The lease stays on the shelf for now, and this thread gets one that another has put there.
      const std::scoped_lock lock(shelf_mutex_);
      std::swap(lease, shelf_.at(dice.below(shelf_.size())));
    }
    check_whole(lease);
    if (dice.one_in(2)) lease.release();
    return ended;
  }

  void check_whole(const Lease<T>& lease) {
    for (const T& held : lease.records()) {
      race_.expect(record_in(held).whole(), "the records of a lease stay whole");
    }
  }

  void call(Dice& dice) {
    Order order{};
    if (dice.one_in(4)) subscribe(dice);
    for (int i = 0; i < calls_each; ++i) {
      const bool may_close = plan_.ending == Ending::reckless
                                 ? dice.one_in(8)
                                 : plan_.ending == Ending::orderly && producers_.done();
      call_once(dice, may_close, order);
      dice.dawdle();
    }
    if (plan_.ending == Ending::destroyed) return;
    if (plan_.ending == Ending::orderly) {
      race_.expect(eventually([&] { return producers_.done(); }), "the producers end");
    }
    if (dice.one_in(2)) channel().close();
    finish(dice.one_in(2) ? forever : dice.timeout());
  }

  void call_once(Dice& dice, bool may_close, Order& order) {
    const bool interrupt = plan_.interrupts && dice.one_in(6);
    switch (dice.below(12)) {
      case 0:
        return subscribe(dice);
      case 1:
        std::ignore = Writer<T>(channel().writer().handle()).stop_requested();
        return;
      case 2:
        std::ignore = receive(dice, dice.timeout(), order);
        return;
      case 3:
        failure_of(race_, plan_, [&] { std::ignore = channel().drain_for(dice.timeout()); });
        return;
      case 4:
        if (dice.one_in(4)) failure_of(race_, plan_, [&] { channel().drain(); });
        return;
      case 5:
        if (may_close) channel().close();
        return;
      case 6:
        if (may_close) finish(dice.timeout());
        return;
      case 7:
        if (interrupt) channel().request_stop();
        return;
      case 8:
        if (interrupt) dice.one_in(2) ? channel().cancel() : stalls_.use_kept_cancel();
        return;
      case 9:
        return race_.expect(channel().partitions() == options_.partitions &&
                                channel().capacity() == options_.capacity_bytes / sizeof(Record),
                            "a channel keeps its shape");
      default:
        const Stats earlier = channel().stats();
        const Stats later = channel().stats();
        race_.expect(later.delivered >= earlier.delivered && later.fill >= 0 && later.fill <= 1,
                     "stats never go back, and fill is a share");
    }
  }

  void finish(Seconds timeout) {
    std::optional<Stats> stats;
    const auto failure = failure_of(race_, plan_, [&] {
      stats = timeout == forever ? channel().finish() : channel().finish_for(timeout);
    });
    if (failure) {
      outcome_.note(*failure);
      race_.expect(channel().stats().failed, "stats show the failure that finish throws");
    }
    if (!stats) return;
    outcome_.note(text_of(*stats));
    race_.expect(!stats->failed, "finish throws if there has been a failure");
    if (plan_.ending == Ending::orderly) check_sum(*stats);
  }

  void check_sum(const Stats& stats) {
    race_.expect(stats.exact, "the counts are exact once the producers have left");
    race_.expect(stats.delivered + stats.dropped + stats.discarded == accepted_.load(relaxed),
                 "every push that was not cancelled is delivered, dropped or discarded");
  }

  void check_counts() {
    const Stats stats = channel().stats();
    bool pulled = true;
    for (const Subscriber& subscriber : subscribers_) {
      const Count seen = subscriber.tally.count();
      const bool subscribed = subscriber.subscribed;
      pulled = pulled && !subscribed;
      race_.expect(subscriber.ends == (subscribed ? 1 : 0), "on_end is called once");
      race_.expect(subscribed
                       ? seen == stats.delivered || (seen > stats.delivered && stats.cancelled)
                       : seen == 0,
                   "every subscriber sees every record that is delivered");
    }
    race_.expect(pulled_.count() == (pulled ? stats.delivered : 0), "what is received is counted");
    if (plan_.ending != Ending::orderly) return;
    check_sum(stats);
    if (plan_.interrupts || plan_.throws) return;
    race_.expect(!stats.cancelled && !stats.failed && stats.discarded == 0 &&
                     (stats.dropped == 0 || options_.overflow == Overflow::drop),
                 "nothing is lost without a reason");
  }

  /// Destroys the channel while other threads release its last leases and use a stall's `cancel`.
  void destroy() {
    Team others(race_);
    others.add([this](Dice& dice) {
      for (Lease<T>& lease : shelf_) {
        dice.dawdle();
        check_whole(lease);
        lease.release();
        stalls_.use_kept_cancel();
      }
    });
    channel_.reset();
    destroyed_ = true;
    others.join();
    stalls_.use_kept_cancel();
  }

  Race& race_;
  const Plan plan_{race_.dice};
  /// Receivers may wait without a timeout. Then no lease is kept, since that could stop the ring.
  const bool patient_ = plan_.ending != Ending::destroyed && race_.dice.one_in(2);
  Options options_;
  StallHandler stalls_{race_, plan_};
  Outcome outcome_{race_};
  Tally pulled_{race_};
  std::mutex subscribers_mutex_;
  std::list<Subscriber> subscribers_;
  /// It is plain memory, so ThreadSanitizer reports such calls if they overlap.
  Count calls_that_take_turns_ = 0;
  std::mutex shelf_mutex_;
  std::array<Lease<T>, 3> shelf_;
  std::atomic<Count> accepted_{0};
  std::atomic<int> with_writer_{0};
  std::atomic<bool> receivers_leave_{false};
  std::atomic<bool> destroyed_{false};
  std::atomic<bool> over_{false};
  std::optional<Channel<T>> channel_;
  Team producers_{race_};
  Team receivers_{race_};
  Team callers_{race_};
  Team bystanders_{race_};
};

}  // namespace

TEST_SUITE_BEGIN("races");

TEST_CASE("any thread may make any call on a channel of records") {
  for_each_seed([](Race& race) { ChannelRace<Record>(race).run(); });
}

TEST_CASE("any thread may make any call on a channel of messages") {
  for_each_seed([](Race& race) { ChannelRace<Message>(race).run(); });
}

TEST_SUITE_END();
