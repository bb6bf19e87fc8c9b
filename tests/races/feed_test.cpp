#include "races/plan.hpp"

namespace {

using namespace racing;

/// Writers, readers and threads that make random calls, on a feed with or without a channel.
class FeedRace {
 public:
  FeedRace(Race& race, bool lone) : race_(race) {
    Options options = random_options(race.dice);
    options.on_stall = stalls_.function();
    options_ = {.capacity_bytes = race.dice.pick<std::size_t>({16, 80, 256, 4096}),
                .partitions = race.dice.between(1, 10)};
    if (lone) {
      options_.backend = Backend::cpu;
      options_.stall_timeout = options.stall_timeout;
      options_.on_stall = options.on_stall;
      feed_ = std::make_unique<Feed<Record>>(options_);
      return;
    }
    channel_ = std::make_unique<Channel<Record>>(options);
    channel_->subscribe([this](const Record& record) {
      race_.expect(record.whole(), "a record that is passed on arrives whole");
      if (plan_.throws && record.number == most_records / 2) throw Planned("a callback threw");
    });
    out_ = channel_->writer();
    feed_ = std::make_unique<Feed<Record>>(*channel_, options_);
  }

  void run() {
    Dice& dice = race_.dice;
    const int writers = dice.between(1, most_producers);
    const bool share_a_partition = dice.one_in(2);
    for (int id = 0; id < writers; ++id) {
      const int partition = share_a_partition ? 0 : dice.below(options_.partitions);
      writers_.add([=, this](Dice& d) { write(d, id, partition); });
      readers_.add([=, this](Dice& d) { read(d, partition); });
    }
    for (int i = dice.between(2, 3); i > 0; --i) callers_.add([this](Dice& d) { call(d); });
    bystanders_.add([this](Dice& d) { stand_by(race_, d, over_); });
    race_.start();

    callers_.join();
    if (plan_.ending == Ending::destroyed) {
      race_.expect(eventually([&] { return with_reader_ == writers; }), "reader() returns");
      destroy_beside_readers();
    } else {
      race_.guard([&] { finish(dice, forever); });
      writers_.join();
      readers_.join();
      check_counts();
    }
    over_ = true;
    bystanders_.join();
    stalls_.use_kept_cancel();
  }

 private:
  void write(Dice& dice, unsigned id, int partition) {
    unsigned next = 0;
    // A write that throws may have put some records in, and then `next` is only a lower bound.
    const auto failure = failure_of(race_, plan_, [&] {
      for (bool stopped = false; !stopped && next < most_records; dice.dawdle()) {
        const std::vector<Record> burst = Record::run(id, next, dice.between(1, 24));
        const WriteResult result =
            dice.one_in(3) ? reserve(dice, burst, partition) : write(dice, burst, partition);
        race_.expect(result.count <= burst.size(), "no more is written than was given");
        next += result.count;
        stopped = result.stopped;
      }
    });
    if (failure) write_threw_.store(true, relaxed);
    written_.fetch_add(next, relaxed);
  }

  WriteResult write(Dice& dice, std::span<const Record> burst, int partition) {
    switch (dice.below(6)) {
      case 0:
        return feed_->write(burst.front(), partition);
      case 1:
        return feed_->try_write(burst.front(), partition);
      case 2:
        return feed_->write_for(dice.timeout(), burst.front(), partition);
      case 3:
        return feed_->try_write(burst, partition);
      case 4:
        return feed_->write_for(dice.timeout(), burst, partition);
      default:
        return feed_->write(burst, partition);
    }
  }

  WriteResult reserve(Dice& dice, std::span<const Record> burst, int partition) {
    auto made = dice.one_in(2) ? feed_->reserve(burst.size(), partition)
                               : feed_->reserve_for(dice.timeout(), burst.size(), partition);
    Reservation<Record> room = std::move(made);
    race_.expect(static_cast<bool>(room) + room.timed_out() + room.stopped() == 1,
                 "a reservation has room, a timeout or a stop");
    if (!room) return {.timed_out = room.timed_out(), .stopped = room.stopped()};
    std::ranges::copy(burst.first(room.size()), room.begin());
    race_.expect(room.data() == &room[0] && room.end() == room.data() + room.size(),
                 "a reservation is contiguous");
    dice.dawdle();
    if (dice.one_in(5)) return {};
    const std::size_t count = dice.between(0, static_cast<int>(room.size()));
    try {
      room.commit(count);
    } catch (const std::logic_error&) {
      if (plan_.ending != Ending::destroyed) throw;
      return {.stopped = true};  // The channel's ending has closed the feed.
    }
    return {.count = count};
  }

  void read(Dice& dice, int partition) {
    Reader<Record> in =
        dice.one_in(2) ? feed_->reader(partition) : feed_->reader().partition(partition);
    ++with_reader_;
    race_.expect(std::cmp_equal(in.partitions(), options_.partitions), "a reader knows its feed");
    Order order{};
    std::array<Record, 16> records{};
    for (ReadResult got; !got.ended; dice.dawdle()) {
      if (dice.one_in(4)) in = Reader<Record>(in.handle());
      const unsigned most = dice.between(1, records.size());
      const bool wait = dice.one_in(2);
      if (dice.one_in(4)) {
        got = wait ? in.read(records[0]) : in.try_read(records[0]);
      } else {
        got = wait ? in.read(SingleThread{}, records.data(), most)
                   : in.try_read(SingleThread{}, records.data(), most);
      }
      race_.expect(!wait || got || got.ended, "a read waits for a record or the end");
      if (got.stopped) reader_stopped_.store(true, relaxed);
      for (const Record& record : std::span(records).first(got.count)) {
        tally_.see(record, order);
        out_.push(record);
      }
    }
  }

  void call(Dice& dice) {
    for (int i = 0; i < calls_each; ++i) {
      call_once(dice);
      dice.dawdle();
    }
    if (plan_.ending == Ending::destroyed) return;
    if (plan_.ending == Ending::orderly) {
      race_.expect(eventually([&] { return writers_.done(); }), "the writers end");
      feed_->close();
      race_.expect(eventually([&] { return readers_.done(); }), "the readers end");
    }
    if (dice.one_in(2)) watch();
    finish(dice, dice.one_in(2) ? forever : dice.timeout());
  }

  void call_once(Dice& dice) {
    const bool interrupt = plan_.interrupts && dice.one_in(6);
    const bool reckless = plan_.ending == Ending::reckless && dice.one_in(8);
    const bool on_channel = channel_ && dice.one_in(2);
    switch (dice.below(10)) {
      case 0:
        if (reckless) feed_->close();
        return;
      case 1:
        if (reckless) on_channel ? channel_->close() : watch();
        return;
      case 2:
        if (reckless) finish(dice, dice.timeout());
        return;
      case 3:
        if (interrupt) on_channel ? channel_->request_stop() : feed_->request_stop();
        return;
      case 4:
        if (interrupt) on_channel ? channel_->cancel() : feed_->cancel();
        return;
      case 5:
        if (interrupt) stalls_.use_kept_cancel();
        return;
      case 6:
        if (!on_channel) return;
        failure_of(race_, plan_, [&] {
          Feed<Record> sibling(*channel_, options_);
          std::ignore = sibling.reader();
          std::ignore = channel_->drain_for(dice.timeout());
        });
        return;
      case 7:
        return race_.expect(feed_->partitions() == options_.partitions &&
                                feed_->capacity() == options_.capacity_bytes / sizeof(Record),
                            "a feed keeps its shape");
      default:
        const FeedStats earlier = feed_->stats();
        const FeedStats later = feed_->stats();
        race_.expect(later.written >= earlier.written && later.read >= earlier.read &&
                         later.written >= earlier.read,
                     "a feed's stats never go back, and only what was written is read");
    }
  }

  /// The CPU backend has no streams, so an empty range says that the readers have ended.
  void watch() { feed_->watch(std::vector<CUstream_st*>{}); }

  /// A feed and its channel have one end, so either both succeed or both throw the same.
  void finish(Dice& dice, Seconds timeout) {
    bool ended = true;
    const auto failure = failure_of(race_, plan_, [&] {
      if (channel_ && dice.one_in(3)) {
        feed_->close();
        ended = channel_->finish_for(timeout).has_value();
        return;
      }
      const auto stats = timeout == forever ? feed_->finish() : feed_->finish_for(timeout);
      ended = stats.has_value();
      race_.expect(!stats || plan_.ending != Ending::orderly || *stats == feed_->stats(),
                   "finish gives the final counts");
    });
    if (ended) outcome_.note(failure.value_or("success"));
  }

  /// Either may be destroyed first. The channel goes while the feed is still being written to.
  void destroy_beside_readers() {
    if (race_.dice.one_in(2)) {
      feed_->request_stop();  // Otherwise the ending would wait for readers that have left.
      channel_.reset();
    }
    writers_.join();
    const bool drains = channel_ != nullptr && !plan_.interrupts && !plan_.throws;
    Reservation<Record> outliving;
    failure_of(race_, plan_, [&] { outliving = feed_->reserve_for(0s, 1); });
    feed_.reset();
    std::ranges::fill(outliving, Record{});
    readers_.join();
    race_.expect(!drains || (tally_.count() == written_ && !reader_stopped_),
                 "a destroyed feed of a live channel is read to its end");
  }

  void check_counts() {
    const FeedStats stats = feed_->stats();
    race_.expect(stats.written == written_ || (stats.written > written_ && write_threw_),
                 "what is written is counted");
    race_.expect(tally_.count() <= stats.written, "only what was written is read");
    if (plan_.ending != Ending::orderly) return;
    race_.expect(stats.read == tally_.count(), "what is read is counted");
    race_.expect(stats.read == stats.written || reader_stopped_,
                 "a closed feed is read to its end");
    race_.expect(!reader_stopped_ || plan_.interrupts || plan_.throws,
                 "no reader is stopped without a reason");
  }

  Race& race_;
  const Plan plan_{race_.dice};
  FeedOptions options_;
  StallHandler stalls_{race_, plan_};
  Outcome outcome_{race_};
  Tally tally_{race_};
  std::atomic<Count> written_{0};
  std::atomic<int> with_reader_{0};
  std::atomic<bool> write_threw_{false};
  std::atomic<bool> reader_stopped_{false};
  std::atomic<bool> over_{false};
  Writer<Record> out_;
  std::unique_ptr<Channel<Record>> channel_;
  std::unique_ptr<Feed<Record>> feed_;
  Team writers_{race_};
  Team readers_{race_};
  Team callers_{race_};
  Team bystanders_{race_};
};

}  // namespace

TEST_SUITE_BEGIN("races");

TEST_CASE("any thread may make any call on a feed and on its channel") {
  for_each_seed([](Race& race) { FeedRace(race, false).run(); });
}

TEST_CASE("any thread may make any call on a feed that stands alone") {
  for_each_seed([](Race& race) { FeedRace(race, true).run(); });
}

TEST_SUITE_END();
