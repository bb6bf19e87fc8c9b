#include <hoststream.h>

#include "races/plan.hpp"
#include "support/readable.hpp"

namespace {

using namespace racing;

/// Every function of the C API, on a channel and a feed. Here a handle stays valid after its
/// `shut_down`, so `Ending::destroyed` means that any thread may call that at any time.
class CApiRace {
 public:
  explicit CApiRace(Race& race) : race_(race) {
    const Options chosen = random_options(race.dice);
    hoststream_options options;
    hoststream_options_init(&options, sizeof options);
    options.mode = in_batch_mode() ? HOSTSTREAM_MODE_BATCH : HOSTSTREAM_MODE_ZEROCOPY;
    options.backend = HOSTSTREAM_BACKEND_CPU;
    options.partitions = partitions_ = chosen.partitions;
    options.overflow =
        chosen.overflow == Overflow::drop ? HOSTSTREAM_OVERFLOW_DROP : HOSTSTREAM_OVERFLOW_BLOCK;
    options.wait = chosen.wait == Wait::spin ? HOSTSTREAM_WAIT_SPIN : HOSTSTREAM_WAIT_ADAPTIVE;
    options.capacity_bytes = chosen.capacity_bytes;
    options.stall_timeout = 1e-3;
    options.on_stall = on_stall;
    options.on_stall_context = this;
    REQUIRE(hoststream_channel_create(messages_ ? HOSTSTREAM_MESSAGES : sizeof(Record), &options,
                                      &channel_) == HOSTSTREAM_OK);

    hoststream_feed_options feed_options;
    hoststream_feed_options_init(&feed_options, sizeof feed_options);
    feed_options.capacity_bytes = chosen.capacity_bytes;
    feed_options.partitions = partitions_;
    if (lone_) {
      feed_options.backend = HOSTSTREAM_BACKEND_CPU;
      feed_options.stall_timeout = options.stall_timeout;
      feed_options.on_stall = on_stall;
      feed_options.on_stall_context = this;
    }
    REQUIRE(hoststream_feed_create(sizeof(Record), &feed_options, lone_ ? nullptr : channel_,
                                   &feed_) == HOSTSTREAM_OK);
  }

  void run() {
    Dice& dice = race_.dice;
    if (dice.one_in(3)) subscribe(dice);
    for (unsigned id = 0; id < 2; ++id) producers_.add([=, this](Dice& d) { produce(d, id); });
    producers_.add([this](Dice& d) { write(d); });
    readers_.add([this](Dice& d) { read(d); });
    receivers_.add([this](Dice& d) { pull(d); });
    for (int i = 0; i < 3; ++i) callers_.add([this](Dice& d) { call(d); });
    race_.start();
    finish_both(dice);
    if (plan_.ending == Ending::orderly) check_counts();
    destroy_both();
  }

  /// Shuts down a channel that has no consumer yet, while others subscribe, receive and finish.
  void run_early_shut_down() {
    const auto until_shut_down = [this](Dice& dice, auto call) {
      for (int i = 0; i < 200 && !is_shut_down_.load(relaxed); ++i, dice.dawdle()) call();
      call();
    };
    callers_.add([=, this](Dice& d) { until_shut_down(d, [&] { subscribe(d); }); });
    callers_.add([=, this](Dice& d) {
      Order order{};
      start_late();
      if (d.one_in(2)) until_shut_down(d, [&] { receive(d, 0, order); });
      finish_channel(d, timeout(d));
    });
    callers_.add([this](Dice& d) {
      d.dawdle();
      shut_down();
    });
    callers_.add([this](Dice&) { checked(hoststream_feed_shut_down(feed_)); });
    race_.start();
    finish_both(race_.dice);
    destroy_both();
  }

 private:
  struct Subscriber {
    explicit Subscriber(CApiRace& of) : owner(of), tally(of.race_) {}
    CApiRace& owner;
    Tally tally;
    Order order{};
    int ends = 0;
  };

  void finish_both(Dice& dice) {
    callers_.join();
    finish_channel(dice, HOSTSTREAM_FOREVER);
    finish_feed(dice, HOSTSTREAM_FOREVER);
    for (Team* team : {&producers_, &readers_, &receivers_}) team->join();
  }

  /// A wait may outlive its channel, and the two handles may be destroyed side by side.
  void destroy_both() {
    hoststream_wait* wait = nullptr;
    checked(hoststream_channel_begin_finish(channel_, nullptr, 0, &wait));
    Team destroyers(race_);
    destroyers.add([this](Dice&) { hoststream_channel_destroy(channel_); });
    destroyers.add([this](Dice&) { hoststream_feed_destroy(feed_); });
    if (wait != nullptr) checked(hoststream_wait_for(wait, 0));
    hoststream_wait_destroy(wait);
    destroyers.join();
  }

  /// Passes on a status, and expects an error to be one that the plan can cause.
  hoststream_status checked(hoststream_status status) {
    if (status >= 0) return status;
    const std::string error = hoststream_last_error();
    const bool misuse = status == HOSTSTREAM_ERROR_USAGE || status == HOSTSTREAM_ERROR_SYSTEM;
    const bool expected = (status == HOSTSTREAM_ERROR_CALLBACK && plan_.throws) ||
                          (misuse && plan_.ending != Ending::orderly) || is_refusal_to_wait(error);
    race_.expect(expected, ("no call fails without a reason, but one said: " + error).c_str());
    race_.expect(!error.empty() && hoststream_last_cuda_error() == 0, "an error is explained");
    return status;
  }

  /// The choice between subscribing and pulling goes to the first call, and the others are refused.
  hoststream_status checked_unless_refused(hoststream_status status) {
    return status == HOSTSTREAM_ERROR_USAGE ? status : checked(status);
  }

  static int32_t on_stall(void* context, const hoststream_stall* /*stall*/) {
    auto& self = *static_cast<CApiRace*>(context);
    const unsigned count = self.stalls_.fetch_add(1, relaxed) + self.race_.seed();
    if (self.plan_.throws && count % 3 == 0) return -1;
    return self.plan_.interrupts && count % 3 == 1 ? 1 : 0;
  }

  static int32_t on_records(void* context, const hoststream_records* records) {
    auto& mine = *static_cast<Subscriber*>(context);
    mine.owner.see(*records, mine.tally, mine.order);
    if (records->sequence % 97 == 5) std::this_thread::sleep_for(3ms);
    mine.owner.expect_not_shut_down();
    return mine.owner.plan_.throws && records->sequence > most_records / 2 ? 1 : 0;
  }

  static int32_t on_end(void* context, const hoststream_stats* /*stats*/) {
    auto& mine = *static_cast<Subscriber*>(context);
    mine.owner.race_.expect(++mine.ends == 1, "on_end is called at most once");
    mine.owner.expect_not_shut_down();
    return 0;
  }

  void expect_not_shut_down() {
    race_.expect(!is_shut_down_.load(relaxed), "no callback runs after shut_down has returned");
  }

  void see(const hoststream_records& records, Tally& tally, Order& order) {
    std::vector<hoststream_message> messages(records.count);
    if (messages_) checked(hoststream_records_messages(&records, messages.data()));
    for (std::size_t i = 0; i < records.count; ++i) {
      tally.see(messages_ ? record_in(Message(messages[i].data, messages[i].size))
                          : static_cast<const Record*>(records.data)[i],
                order);
    }
  }

  void subscribe(Dice& dice) {
    hoststream_subscriber subscriber;
    hoststream_subscriber_init(&subscriber, sizeof subscriber);
    subscriber.on_records = on_records;
    subscriber.on_end = on_end;
    subscriber.concurrent = dice.below(2);
    {
      const std::scoped_lock lock(subscribers_mutex_);
      subscriber.context = &subscribers_.emplace_back(*this);
    }
    checked_unless_refused(hoststream_channel_subscribe(channel_, &subscriber));
  }

  /// Only the first call waits, so the callbacks are known to be over once every call has returned.
  void shut_down() {
    ++shutting_down_;
    checked(hoststream_channel_shut_down(channel_));
    if (--shutting_down_ == 0) is_shut_down_ = true;
  }

  /// Gives the other threads time to subscribe or to shut down before the consumer is fixed.
  void start_late() const { std::this_thread::sleep_for(head_start_); }

  static double timeout(Dice& dice) {
    return dice.one_in(4) ? HOSTSTREAM_FOREVER : dice.timeout().count();
  }

  void produce(Dice& dice, unsigned id) {
    start_late();
    const int partition = dice.between(HOSTSTREAM_ALL_PARTITIONS, partitions_ - 1);
    unsigned next = 0;
    for (int32_t stop = 0; stop == 0 && next < most_records; dice.dawdle()) {
      const std::vector<Record> burst = Record::run(id, next, dice.between(1, 40));
      std::vector<hoststream_message> messages;
      messages.reserve(burst.size());
      for (const Record& record : burst) messages.push_back({&record, sizeof record});
      const void* data = messages_ ? static_cast<const void*>(messages.data()) : burst.data();
      std::size_t handled = 0;
      const hoststream_status status = checked(hoststream_channel_push(
          channel_, partition, data, burst.size(), timeout(dice), &handled));
      next += handled;
      if (status != HOSTSTREAM_OK && status != HOSTSTREAM_TIMED_OUT) break;
      checked(hoststream_channel_stop_requested(channel_, &stop));
    }
    accepted_.fetch_add(next, relaxed);
  }

  void write(Dice& dice) {
    hoststream_status status = HOSTSTREAM_OK;
    while (written_ < most_records && (status == HOSTSTREAM_OK || status == HOSTSTREAM_TIMED_OUT)) {
      const std::vector<Record> burst = Record::run(0, written_, dice.between(1, 40));
      std::size_t written = 0;
      status = checked(hoststream_feed_write(feed_, partitions_ - 1, burst.data(), burst.size(),
                                             timeout(dice), &written));
      written_ += written;
      dice.dawdle();
    }
    checked(hoststream_feed_close(feed_));
  }

  void read(Dice& dice) {
    Order order{};
    std::array<Record, 16> records{};
    hoststream_status status = HOSTSTREAM_OK;
    while (status == HOSTSTREAM_OK || status == HOSTSTREAM_TIMED_OUT) {
      std::size_t count = 0;
      status =
          checked(hoststream_feed_read(feed_, partitions_ - 1, records.data(),
                                       dice.between(1, records.size()), timeout(dice), &count));
      for (const Record& record : std::span(records).first(count)) read_.see(record, order);
      dice.dawdle();
    }
    read_to_end_ = status == HOSTSTREAM_ENDED;
  }

  void pull(Dice& dice) {
    start_late();
    Order order{};
    hoststream_status status = HOSTSTREAM_OK;
    while (status == HOSTSTREAM_OK || status == HOSTSTREAM_TIMED_OUT) {
      status = receive(dice, timeout(dice), order);
    }
  }

  hoststream_status receive(Dice& dice, double seconds, Order& order) {
    hoststream_records records;
    hoststream_lease* lease = nullptr;
    const unsigned flags = (dice.one_in(2) ? HOSTSTREAM_RECEIVE_JOIN : 0) |
                           (dice.one_in(2) ? HOSTSTREAM_RECEIVE_WILL_RETRY : 0);
    const hoststream_status status = checked_unless_refused(
        hoststream_channel_receive(channel_, seconds, flags, &records, &lease));
    race_.expect((status == HOSTSTREAM_OK) == (lease != nullptr), "only records have a lease");
    dice.dawdle();
    if (lease != nullptr) see(records, pulled_, order);
    hoststream_lease_release(lease);
    return status;
  }

  void call(Dice& dice) {
    const bool shuts_down = plan_.ending == Ending::destroyed;
    if (shuts_down && head_start_ != 0ms && dice.one_in(3)) shut_down();
    for (int i = dice.one_in(2) ? 0 : dice.between(1, 20); i > 0; --i) subscribe(dice);
    start_late();
    Order order{};
    for (int i = 0; i < calls_each; ++i) {
      dice.one_in(3) ? call_feed(dice) : call_channel(dice, order);
      dice.dawdle();
    }
    if (plan_.ending == Ending::orderly) {
      race_.expect(eventually([&] { return producers_.done() && readers_.done(); }),
                   "the producers and readers end");
    }
    if (shuts_down && dice.one_in(2)) shut_down();
    if (shuts_down && dice.one_in(2)) checked(hoststream_feed_shut_down(feed_));
    dice.one_in(2) ? finish_channel(dice, timeout(dice)) : finish_feed(dice, timeout(dice));
  }

  void call_channel(Dice& dice, Order& order) {
    const bool interrupt = plan_.interrupts && dice.one_in(6);
    const bool may_close = plan_.ending != Ending::orderly && dice.one_in(5);
    hoststream_stats stats;
    hoststream_wait* wait = nullptr;
    std::uint64_t handle = 0;
    std::size_t size = 0;
    int32_t number = 0;
    switch (dice.below(11)) {
      case 0:
        return subscribe(dice);
      case 1:
        receive(dice, dice.timeout().count(), order);
        return;
      case 2:
        if (checked_unless_refused(hoststream_channel_fd(channel_, &number)) == 0) readable(number);
        return;
      case 3:
        checked(hoststream_channel_drain(channel_, nullptr, 0, timeout(dice)));
        return;
      case 4:
        checked(hoststream_channel_begin_drain(channel_, nullptr, 0, &wait));
        wait_in_slices(wait, dice.timeout().count());
        return;
      case 5:
        if (may_close) checked(hoststream_channel_close(channel_, nullptr, 0));
        return;
      case 6:
        if (may_close) finish_channel(dice, dice.timeout().count());
        return;
      case 7:
        if (may_close && plan_.ending == Ending::destroyed) shut_down();
        return;
      case 8:
        if (!interrupt) return;
        checked(dice.one_in(2) ? hoststream_channel_request_stop(channel_)
                               : hoststream_channel_cancel(channel_));
        return;
      case 9:
        checked(hoststream_trim_cache(&size));
        race_.expect(*hoststream_version() != '\0' && hoststream_layout_version() != 0,
                     "the library has versions");
        return;
      default:
        checked(hoststream_channel_writer(channel_, dice.below(partitions_), &handle));
        checked(hoststream_channel_stats(channel_, &stats));
        checked(hoststream_channel_capacity(channel_, &size));
        checked(hoststream_channel_partitions(channel_, &number));
        race_.expect(number == partitions_ && size != 0, "a channel keeps its shape");
    }
  }

  void call_feed(Dice& dice) {
    const bool may_close = plan_.ending != Ending::orderly && dice.one_in(5);
    hoststream_feed_totals totals;
    std::uint64_t handle = 0;
    std::size_t size = 0;
    int32_t number = 0;
    switch (dice.below(6)) {
      case 0:
        if (!may_close) return;
        checked(dice.one_in(2) ? hoststream_feed_close(feed_)
                               : hoststream_feed_watch(feed_, nullptr, 0));
        return;
      case 1:
        if (may_close) finish_feed(dice, dice.timeout().count());
        return;
      case 2:
        if (may_close && plan_.ending == Ending::destroyed) {
          checked(hoststream_feed_shut_down(feed_));
        }
        return;
      case 3:
        if (!plan_.interrupts || !dice.one_in(6)) return;
        checked(dice.one_in(2) ? hoststream_feed_request_stop(feed_)
                               : hoststream_feed_cancel(feed_));
        return;
      default:
        checked(hoststream_feed_reader(feed_, dice.below(partitions_), &handle));
        checked(hoststream_feed_stats(feed_, &totals));
        checked(hoststream_feed_capacity(feed_, &size));
        checked(hoststream_feed_partitions(feed_, &number));
        race_.expect(number == partitions_ && size != 0, "a feed keeps its shape");
    }
  }

  /// Waits in one slice, or without a timeout in as many as it takes, and destroys the wait.
  hoststream_status wait_in_slices(hoststream_wait* wait, double seconds) {
    if (wait == nullptr) return HOSTSTREAM_TIMED_OUT;
    hoststream_status status = checked(hoststream_wait_for(wait, std::min(seconds, 1e-3)));
    while (status == HOSTSTREAM_TIMED_OUT && seconds == HOSTSTREAM_FOREVER) {
      status = checked(hoststream_wait_for(wait, 1e-3));
    }
    hoststream_wait_destroy(wait);
    return status;
  }

  static void note(Outcome& outcome, hoststream_status status) {
    if (status == HOSTSTREAM_OK) outcome.note("success");
    if (status >= 0 || is_refusal_to_wait(hoststream_last_error())) return;
    outcome.note(std::to_string(status) + ", " + hoststream_last_error());
  }

  void finish_channel(Dice& dice, double seconds) {
    if (dice.one_in(3)) {
      hoststream_wait* wait = nullptr;
      checked(hoststream_channel_begin_finish(channel_, nullptr, 0, &wait));
      return note(channel_outcome_, wait_in_slices(wait, seconds));
    }
    hoststream_stats stats;
    const auto status = checked(hoststream_channel_finish(channel_, nullptr, 0, seconds, &stats));
    note(channel_outcome_, status);
    if (status != HOSTSTREAM_OK) return;
    final_stats_.note(text_of({stats.delivered, stats.dropped, stats.discarded, stats.exact != 0,
                               stats.fill, stats.cancelled != 0, stats.failed != 0}));
  }

  void finish_feed(Dice& dice, double seconds) {
    Outcome& outcome = lone_ ? lone_feed_outcome_ : channel_outcome_;
    if (dice.one_in(3)) {
      hoststream_wait* wait = nullptr;
      checked(hoststream_feed_begin_finish(feed_, nullptr, 0, &wait));
      return note(outcome, wait_in_slices(wait, seconds));
    }
    hoststream_feed_totals totals;
    note(outcome, checked(hoststream_feed_finish(feed_, nullptr, 0, seconds, &totals)));
  }

  void check_counts() {
    hoststream_stats stats;
    hoststream_feed_totals totals;
    checked(hoststream_channel_stats(channel_, &stats));
    checked(hoststream_feed_stats(feed_, &totals));
    race_.expect(stats.exact != 0 && stats.delivered + stats.dropped + stats.discarded == accepted_,
                 "every push that was not cancelled is delivered, dropped or discarded");
    race_.expect(totals.read == read_.count(), "what is read is counted");
    race_.expect(!read_to_end_ || totals.read == totals.written, "a feed is read to its end");
  }

  Race& race_;
  const Plan plan_{race_.dice};
  const bool messages_ = race_.dice.one_in(4);
  const bool lone_ = race_.dice.one_in(2);
  const std::chrono::milliseconds head_start_{race_.dice.below(2)};
  int partitions_ = 1;
  Outcome channel_outcome_{race_};
  Outcome final_stats_{race_};
  Outcome lone_feed_outcome_{race_};
  Tally pulled_{race_};
  Tally read_{race_};
  std::mutex subscribers_mutex_;
  std::list<Subscriber> subscribers_;
  std::atomic<Count> accepted_{0};
  std::atomic<unsigned> stalls_{0};
  std::atomic<int> shutting_down_{0};
  std::atomic<bool> is_shut_down_{false};
  unsigned written_ = 0;
  bool read_to_end_ = false;
  hoststream_channel* channel_ = nullptr;
  hoststream_feed* feed_ = nullptr;
  Team producers_{race_};
  Team readers_{race_};
  Team receivers_{race_};
  Team callers_{race_};
};

}  // namespace

TEST_SUITE_BEGIN("races");

TEST_CASE("any thread may call any function of the C API while another shuts the handle down") {
  for_each_seed([](Race& race) { CApiRace(race).run(); });
}

TEST_CASE("a channel of the C API may be shut down while another thread subscribes") {
  for_each_seed([](Race& race) { CApiRace(race).run_early_shut_down(); });
}

TEST_SUITE_END();
