// A Resident that starts and ends while other threads write, close, stop, cancel and finish.
#include <hoststream/resident.hpp>

#include "races/plan.hpp"

using namespace racing;

namespace {

void race_a_resident(Race& race) {
  const Plan plan(race.dice);
  Tally tally(race);
  Order order{};
  Options options = random_options(race.dice);
  options.overflow = Overflow::block;
  options.on_stall = [](const Stall&) {};
  Channel<Record> channel(options);
  channel.subscribe([&](const Record& record) { tally.see(record, order); });
  Feed<Record> feed(channel, {.capacity_bytes = race.dice.pick<std::size_t>({16, 256, 8192})});

  // These two are plain memory, so that ThreadSanitizer reports launches that are not ordered.
  int last_launches = 0;
  Count read = 0;
  const auto launch = [&, in = feed.reader(), out = channel.writer(0)](CUstream_st*) {
    ReadResult got;
    for (Record record{}; (got = in.read(record)); ++read) out.push(record);
    if (!got.paused) ++last_launches;
  };

  Team team(race);
  std::atomic<bool> made{false};
  team.add([&](Dice& dice) {
    dice.dawdle();
    const Resident resident(channel, launch, {dice.pick<Seconds>({100us, 1ms})});
    made = true;
    made.notify_all();
    for (int turn = dice.below(calls_each); turn > 0; --turn) dice.dawdle();
    if (plan.ending != Ending::destroyed) channel.finish();
  });
  team.add([&](Dice& dice) {
    try {
      for (unsigned next = 0; next < most_records; dice.dawdle()) {
        const WriteResult result = feed.write(Record::run(0, next, dice.between(1, 40)));
        if (result.stopped) return;
        next += result.count;
      }
    } catch (const std::logic_error&) {
      race.expect(plan.ending != Ending::orderly, "only a close refuses a write");
    }
    feed.close();
  });
  team.add([&](Dice& dice) {
    for (int call = 0; call < calls_each; ++call, dice.dawdle()) {
      if (plan.interrupts && dice.one_in(20)) dice.one_in(2) ? feed.request_stop() : feed.cancel();
      if (plan.ending == Ending::reckless && dice.one_in(10)) feed.close();
      if (dice.one_in(5)) (void)channel.drain_for(dice.timeout());
    }
    made.wait(false);
    (void)channel.finish_for(dice.timeout());
  });
  race.start();
  team.join();

  const Stats stats = channel.finish();
  race.expect(feed.stats().read == read, "the feed counts what the launches have read");
  race.expect(last_launches <= 1, "at most one launch is not paused");
  if (stats.cancelled) return;
  race.expect(last_launches == 1, "without a cancel, there is a last launch");
  race.expect(tally.count() == read, "all that was read is delivered");
  race.expect(plan.interrupts || feed.stats().written == read, "all that was written is read");
}

}  // namespace

TEST_SUITE_BEGIN("races");

TEST_CASE("a Resident's launches are ordered, and end once, whatever other threads call") {
  for_each_seed(race_a_resident);
}

TEST_SUITE_END();
