// Listeners that come and go under load, while other threads drain, cancel and finish.
#include "races/plan.hpp"

using namespace racing;

namespace {

ListenOptions random_listening(Dice& dice) {
  return {.overflow = dice.one_in(2) ? Overflow::drop : Overflow::block,
          .capacity_bytes = dice.pick<std::size_t>({16, 200, 1 << 20}),
          .min_records = dice.pick<std::size_t>({1, 1, 7, 1000}),
          .max_delay = dice.pick<Seconds>({0s, 200us, forever})};
}

/// Listens for a while, and checks what it has heard.
void come_and_go(Race& race, Dice& dice, Channel<Record>& channel, const Plan& plan) {
  const ListenOptions options = random_listening(dice);
  // This is plain memory, so that ThreadSanitizer reports a call that outlasts the detaching.
  std::vector<std::optional<Count>> next(channel.partitions());
  Dice own(dice.seed());
  Listener listener = channel.listen(
      [&](Records<Record> records) {
        std::optional<Count>& expected = next.at(records.partition());
        const Count from = expected.value_or(records.sequence());
        race.expect(options.overflow == Overflow::drop ? records.sequence() >= from
                                                       : records.sequence() == from,
                    "a listener's records stay in order, and a blocking one misses none");
        race.expect(!records.empty() && std::ranges::all_of(records, &Record::whole),
                    "a listener gets whole records");
        expected = records.sequence() + records.size();
        own.dawdle();
        if (plan.throws && own.one_in(10)) throw Planned("from a listener");
      },
      options);
  for (int turn = dice.below(10); turn > 0; --turn, dice.dawdle()) (void)listener.stats();
  try {
    (void)listener.finish_for(dice.timeout());
  } catch (const Planned&) {
    race.expect(listener.stats().failed, "a listener that has thrown says so");
  }
}

void race_listeners(Race& race) {
  const Plan plan(race.dice);
  Options options = random_options(race.dice);
  options.on_stall = [](const Stall&) {};
  Channel<Record> channel(options);
  Tally tally(race);
  std::vector<Order> orders(options.partitions);
  ListenOptions lossless = random_listening(race.dice);
  lossless.overflow = Overflow::block;
  Listener recorder = channel.listen(
      [&](Records<Record> records) {
        for (const Record& record : records) tally.see(record, orders[records.partition()]);
      },
      lossless);

  Team producers(race);
  Team others(race);
  for (unsigned producer = 0; producer < most_producers; ++producer) {
    producers.add([&, producer](Dice& dice) {
      const Writer<Record> out = channel.writer();
      for (unsigned number = 0; number < most_records; ++number, dice.dawdle()) {
        out.push(Record::make(producer, number));
      }
    });
    others.add([&](Dice& dice) {
      for (int visit = 0; visit < 8; ++visit) come_and_go(race, dice, channel, plan);
    });
  }
  others.add([&](Dice& dice) {
    for (int call = 0; call < calls_each; ++call, dice.dawdle()) {
      if (plan.interrupts && dice.one_in(30)) channel.cancel();
      (void)channel.partition_stats(dice.below(options.partitions));
      (void)channel.drain_for(dice.timeout());
    }
  });
  race.start();
  producers.join();
  const Stats stats = channel.finish();
  const Count heard = tally.count();
  others.join();
  const ListenerStats own = recorder.finish();
  race.expect(own.delivered == heard, "finish waits for a blocking listener");
  race.expect(stats.cancelled || own == ListenerStats{.delivered = stats.delivered},
              "a blocking listener gets all that is delivered");
}

}  // namespace

TEST_SUITE_BEGIN("races");

TEST_CASE("listeners attach and detach under load, and take nothing from one another") {
  for_each_seed(race_listeners);
}

TEST_SUITE_END();
