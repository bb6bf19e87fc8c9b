// The tools of a seeded race: dice, threads that start together, and records that can be checked.
// The seed fixes the options and each thread's choices, but not how the threads interleave.
#pragma once

#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <list>
#include <mutex>
#include <random>
#include <set>

#include "support/footprint.hpp"
#include "support/setup.hpp"

namespace racing {

/// The random choices of one thread.
class Dice {
 public:
  explicit Dice(unsigned seed) : engine_(seed) {}

  /// Gives the seed for another thread's dice.
  unsigned seed() { return engine_(); }
  int below(int bound) { return static_cast<int>(engine_() % bound); }
  int between(int low, int high) { return low + below(high - low + 1); }
  bool one_in(int odds) { return below(odds) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }
  hoststream::Seconds timeout() { return pick<hoststream::Seconds>({0s, 0s, 50us, 500us}); }

  /// Sometimes lets other threads go first, now and then for long enough to look like a stall.
  void dawdle() {
    if (one_in(4)) std::this_thread::yield();
    if (one_in(12)) std::this_thread::sleep_for(one_in(12) ? 3ms : 100us);
  }

 private:
  std::mt19937 engine_;
};

/// One run of a race. Any thread may say what it expects, and the test's thread reports it.
class Race {
 public:
  explicit Race(unsigned seed) : dice(seed), seed_(seed) {}

  /// It takes a lock only on a failure, since a lock would hide data races from ThreadSanitizer.
  void expect(bool holds, const char* promise) {
    if (holds) return;
    const std::scoped_lock lock(mutex_);
    broken_.emplace(promise);
  }

  /// Runs `work`, and takes an exception that leaves it for a failure.
  template <class Work>
  void guard(Work work) {
    try {
      work();
    } catch (const std::exception& error) {
      expect(false, (std::string("nothing else is thrown, but this was: ") + error.what()).c_str());
    }
  }

  void start() {
    started_ = true;
    started_.notify_all();
  }
  void await_start() const { started_.wait(false); }

  void report() const {
    for (const std::string& promise : broken_) FAIL_CHECK("seed " << seed_ << ": " << promise);
  }
  [[nodiscard]] unsigned seed() const { return seed_; }

  /// Only the test's thread rolls these.
  Dice dice;

 private:
  unsigned seed_;
  std::atomic<bool> started_{false};
  std::mutex mutex_;
  std::set<std::string> broken_;
};

/// Threads that play one part in a race. They wait for its start.
class Team {
 public:
  explicit Team(Race& race) : race_(race) {}

  /// Runs `work(Dice&)` on a thread that is named after the seed, which a sanitizer's report shows.
  template <class Work>
  void add(Work work) {
    running_.fetch_add(1, std::memory_order_relaxed);
    threads_.emplace_back([this, work, seed = race_.dice.seed()]() mutable {
      pthread_setname_np(pthread_self(), ("seed " + std::to_string(race_.seed())).c_str());
      Dice dice(seed);
      race_.await_start();
      race_.guard([&] { work(dice); });
      running_.fetch_sub(1, std::memory_order_release);
    });
  }

  [[nodiscard]] bool done() const { return running_.load(std::memory_order_acquire) == 0; }

  /// If a thread hangs, this names the seed before the suite's deadline ends the process.
  void join() {
    if (!eventually([&] { return done(); })) std::fprintf(stderr, "seed %u hangs\n", race_.seed());
    threads_.clear();
  }

 private:
  Race& race_;
  std::atomic<int> running_{0};
  std::list<std::jthread> threads_;
};

/// Runs `run(Race&)` once for each seed. HOSTSTREAM_RACE_SEEDS sets how many there are, and
/// HOSTSTREAM_RACE_FIRST_SEED the first of them. For thousands, also raise --hang-after.
template <class Run>
void for_each_seed(Run run) {
  const auto setting = [](const char* name, unsigned otherwise) {
    const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets variables
    return text != nullptr ? static_cast<unsigned>(std::stoul(text)) : otherwise;
  };
  const unsigned first = setting("HOSTSTREAM_RACE_FIRST_SEED", 1);
  const unsigned count = setting("HOSTSTREAM_RACE_SEEDS", footprint::sanitized ? 24 : 60);
  for (unsigned seed = first; seed != first + count; ++seed) {
    INFO("seed ", seed);
    Race race(seed);
    run(race);
    race.report();
  }
}

inline constexpr unsigned most_producers = 3;
inline constexpr unsigned most_records = 300;

/// A record that names its producer and its place in that producer's order.
struct Record {
  std::uint32_t producer;
  std::uint32_t number;
  std::uint64_t check;

  static Record make(std::uint32_t producer, std::uint32_t number) {
    return {producer, number, (producer * 1'000'003ULL + number + 1) * 0x9e3779b97f4a7c15ULL};
  }
  static std::vector<Record> run(std::uint32_t producer, std::uint32_t first, unsigned count) {
    std::vector<Record> made(std::min(count, most_records - first));
    for (Record& record : made) record = make(producer, first++);
    return made;
  }
  [[nodiscard]] bool whole() const {
    return producer < most_producers && number < most_records &&
           check == make(producer, number).check;
  }
};

/// The number that one consumer expects next from each producer. It is plain memory, so that
/// ThreadSanitizer reports calls for one partition that are not ordered.
using Order = std::array<std::uint32_t, most_producers>;

/// Checks that records come whole, once and in order, to any number of threads.
class Tally {
 public:
  explicit Tally(Race& race) : race_(race) {}

  void see(const Record& record, Order& order) {
    count_.fetch_add(1, std::memory_order_relaxed);
    race_.expect(record.whole(), "a record arrives whole");
    if (!record.whole()) return;
    race_.expect(record.number >= order[record.producer], "a producer's records stay in order");
    order[record.producer] = record.number + 1;
    const bool again = seen_[record.producer][record.number].exchange(true, relaxed);
    race_.expect(!again, "a record arrives once");
  }
  [[nodiscard]] std::uint64_t count() const { return count_.load(relaxed); }

 private:
  static constexpr auto relaxed = std::memory_order_relaxed;
  Race& race_;
  std::atomic<std::uint64_t> count_{0};
  std::array<std::array<std::atomic<bool>, most_records>, most_producers> seen_{};
};

/// Checks that all calls of finish have one outcome, which is given as text.
class Outcome {
 public:
  explicit Outcome(Race& race) : race_(race) {}

  void note(const std::string& outcome) {
    const std::scoped_lock lock(mutex_);
    if (first_.empty()) first_ = outcome;
    if (outcome == first_) return;
    race_.expect(
        false, ("finish has one outcome, but gave [" + first_ + "] and [" + outcome + "]").c_str());
  }

 private:
  Race& race_;
  std::mutex mutex_;
  std::string first_;
};

}  // namespace racing
