// What the seeded races have in common. They make every public call, on the CPU backend, check what
// holds in any interleaving, and leave the rest to ThreadSanitizer.
#pragma once

#include <cstring>
#include <functional>
#include <hoststream/feed.hpp>
#include <optional>
#include <stdexcept>
#include <utility>

#include "races/race.hpp"

namespace racing {

using namespace hoststream;
using Count = std::uint64_t;

inline constexpr auto relaxed = std::memory_order_relaxed;
/// How many random calls each calling thread makes.
inline constexpr int calls_each = 30;

/// What the callbacks of a race throw.
struct Planned : std::runtime_error {
  using std::runtime_error::runtime_error;
};

enum class Ending : unsigned char {
  orderly,   ///< Nobody closes or finishes until the producers or readers have left.
  reckless,  ///< Any thread closes or finishes at any time, so records may go uncounted.
  destroyed  ///< Nobody closes, and the destructor runs while producers or readers are at work.
};

/// The choices that all threads of a race share.
struct Plan {
  explicit Plan(Dice& dice)
      : ending(dice.pick({Ending::orderly, Ending::orderly, Ending::reckless, Ending::destroyed})),
        interrupts(dice.one_in(3)),
        throws(dice.one_in(4)) {}

  Ending ending;
  bool interrupts;  ///< Threads and callbacks may request a stop, or cancel.
  bool throws;      ///< Callbacks may throw, and messages may be too long.
};

inline Options random_options(Dice& dice) {
  const int partitions = dice.one_in(3) ? 1 : dice.between(1, 10);
  return {.mode = under_test().mode,
          .backend = Backend::cpu,
          .capacity_bytes = dice.pick<std::size_t>({64, 256, 1024, 8192}),
          .partitions = partitions,
          .overflow = dice.one_in(3) ? Overflow::drop : Overflow::block,
          // Many spinning pollers would starve the other threads of a small machine.
          .wait = dice.one_in(partitions == 1 ? 3 : 4 * partitions) ? Wait::spin : Wait::adaptive,
          .batch_bytes = dice.pick<std::size_t>({0, 16, 64}),
          .linger = dice.pick<Seconds>({0s, 100us, 1ms}),
          .stall_timeout = dice.pick<Seconds>({1ms, 1ms, 3ms, forever})};
}

/// An on_stall that sometimes cancels or throws, and keeps a stall's `cancel` for later.
class StallHandler {
 public:
  explicit StallHandler(Race& race, const Plan& plan) : plan_(plan), dice_(race.dice.seed()) {}

  std::function<void(const Stall&)> function() {
    return [this](const Stall& stall) {
      std::unique_lock lock(mutex_);
      kept_ = stall.cancel;
      Dice dice(dice_.seed());
      lock.unlock();
      dice.dawdle();
      if (plan_.interrupts && dice.one_in(3)) stall.cancel();
      if (plan_.throws && dice.one_in(2)) throw Planned("on_stall threw");
    };
  }

  void use_kept_cancel() {
    std::unique_lock lock(mutex_);
    const auto cancel = kept_;
    lock.unlock();
    if (cancel) cancel();
  }

 private:
  const Plan& plan_;
  std::mutex mutex_;
  Dice dice_;
  std::function<void()> kept_;
};

/// Uses the memory and the threads that all channels and feeds share, until `over` is set.
inline void stand_by(Race& race, Dice& dice, const std::atomic<bool>& over) {
  while (!over.load(relaxed)) {
    if (dice.one_in(3)) trim_cache();
    Options options = random_options(dice);
    options.partitions = dice.between(1, 2);
    options.wait = Wait::adaptive;
    options.stall_timeout = forever;
    Channel<Record> made(options);
    Feed<Record> feed(made, {.capacity_bytes = 256});
    Channel<Record> channel = std::move(made);
    channel.subscribe([](const Record&) {});
    channel.writer().push(Record::make(0, 0));
    if (dice.one_in(2)) {
      race.expect(channel.finish() == Stats{.delivered = 1}, "another channel notices nothing");
    }
    feed = Feed<Record>({.capacity_bytes = 256, .backend = Backend::cpu});
    std::this_thread::sleep_for(1ms);
  }
}

inline std::string text_of(const Stats& stats) {
  std::string text = "fill " + std::to_string(stats.fill);
  for (const Count field : {stats.delivered, stats.dropped, stats.discarded, Count{stats.exact},
                            Count{stats.cancelled}, Count{stats.failed}}) {
    text += ", " + std::to_string(field);
  }
  return text;
}

/// A pulled channel refuses to wait if its receiver is slow to start. That is not its outcome.
inline bool is_refusal_to_wait(const std::string& error) {
  return error.find("drain cannot") != std::string::npos ||
         error.find("finish cannot") != std::string::npos;
}

/// Runs a call that rethrows the failure of its channel, and gives the text of that, if any.
template <class Call>
std::optional<std::string> failure_of(Race& race, const Plan& plan, Call call) {
  try {
    call();
    return std::nullopt;
  } catch (const Planned& error) {
    return error.what();
  } catch (const std::length_error& error) {
    race.expect(plan.throws, "only a message that is too long is reported as such");
    return error.what();
  } catch (const std::invalid_argument&) {
    throw;
  } catch (const std::logic_error& error) {
    if (is_refusal_to_wait(error.what())) return std::nullopt;
    if (plan.ending != Ending::reckless) throw;
    return error.what();  // A producer was still pushing, or a feed had been closed.
  } catch (const Error& error) {
    if (plan.ending != Ending::reckless) throw;
    return error.what();  // A feed had records left, or its readers were said to have ended.
  }
}

inline Record record_in(const Record& record) { return record; }
inline Record record_in(Message message) {
  Record record{};
  if (message.size() >= sizeof record) std::memcpy(&record, message.data(), sizeof record);
  return record;
}

}  // namespace racing
