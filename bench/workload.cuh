// The records that every contender carries, and how they are verified and timed.
#pragma once

#include <unistd.h>

#include <array>
#include <atomic>
#include <fstream>
#include <stdexcept>
#include <type_traits>

#include "case.hpp"
#include "common/launcher.cuh"

namespace bench {

using app::u32;
using app::u64;

template <u32 Bytes>
struct Record {
  using Word = std::conditional_t<Bytes == 4, u32, u64>;
  static constexpr u32 length = Bytes / sizeof(Word);
  Word words[length];

  HOSTSTREAM_HOST_DEVICE static Record make(u32 id) {
    Record record;
    const u64 seed = u64{id} << 32 | app::mix(id, 1);
    for (u32 i = 0; i < length; ++i) record.words[i] = static_cast<Word>(seed + i);
    return record;
  }
  /// Reads every byte. A stale or missing record changes the sum of all sums.
  HOSTSTREAM_HOST_DEVICE Word sum() const {
    Word total = 0;
    for (u32 i = 0; i < length; ++i) total += words[i];
    return total;
  }
};

/// Calls `run(Record<N>{})` for the setup's record size.
template <class Run>
Figures with_record(const Setup& setup, Run run) {
  switch (setup.record_bytes) {
    case 4:
      return run(Record<4>{});
    case 16:
      return run(Record<16>{});
    case 64:
      return run(Record<64>{});
    case 256:
      return run(Record<256>{});
    default:
      throw std::logic_error("the benchmark has no record of this size");
  }
}

/// Reads every word, as quickly as one core can.
template <class Word>
Word sum_of(const Word* words, std::size_t count) {
  Word sum = 0;
  constexpr std::size_t in_block = 512 / sizeof sum;  // Long enough to be vectorized.
  std::size_t i = 0;
  for (; i + in_block <= count; i += in_block) {
    // The processor's own prefetch stops at each page.
    const char* page_on = reinterpret_cast<const char*>(words + i) + 4096;
    for (std::size_t line = 0; line < 512; line += 64) __builtin_prefetch(page_on + line);
    for (std::size_t k = 0; k < in_block; ++k) sum += words[i + k];
  }
  for (; i < count; ++i) sum += words[i];
  return sum;
}

/// How many records a producer made or a consumer read, and their sum.
struct alignas(16) Total {
  u64 count = 0;
  u64 sum = 0;

  template <class R>
  HOSTSTREAM_HOST_DEVICE void add(const R& record) {
    ++count;
    sum += record.sum();
  }
  template <class R>
  void add(const R* records, std::size_t size) {
    count += size;
    sum += sum_of(records->words, size * R::length);
  }
  void operator+=(const Total& other) {
    count += other.count;
    sum += other.sum;
  }
};

/// Adds up the totals that a launch's threads have left.
inline Total gather(app::Launcher& launcher, const Total* totals, std::size_t count) {
  std::vector<Total> each(count);
  launcher.copy(each.data(), totals, count * sizeof(Total));
  Total all;
  for (const Total& total : each) all += total;
  return all;
}

/// What one consumer thread has read.
struct alignas(128) Reading {
  Total total;
  double first = 0;

  template <class R>
  void add(const R* records, std::size_t size) {
    if (total.count == 0) first = now();
    total.add(records, size);
  }
};

template <class R>
Total expected_total(u32 ids) {
  // The sum of `make(id).sum()` over all ids, cached because it takes longer than a run.
  static std::map<u32, Total> known;
  const auto [found, fresh] = known.try_emplace(ids);
  for (u32 id = 0; fresh && id < ids; ++id) found->second.add(R::make(id));
  return found->second;
}

/// Times one throughput run.
class Trial {
 public:
  explicit Trial(int consumers) : readings(consumers) {}

  void start() {
    cpu_ = cpu_seconds();
    seconds_ = -(started_ = now());
  }
  void stop() {
    seconds_ += now();
    cpu_ = cpu_seconds() - cpu_;
  }

  [[nodiscard]] Total read() const {
    Total all;
    for (const Reading& reading : readings) all += reading.total;
    return all;
  }

  template <class R>
  [[nodiscard]] Figures figures(const Total& produced) const {
    const Total read = this->read();
    double first = started_ + seconds_;
    for (const Reading& reading : readings) {
      if (reading.first != 0) first = std::min(first, reading.first);
    }
    using Word = typename R::Word;
    if (read.count != produced.count || Word(read.sum) != Word(produced.sum)) {
      throw std::runtime_error("the records read differ from those produced");
    }
    const double rate = static_cast<double>(read.count) / seconds_;
    return {{"mrecords_per_s", rate / 1e6},
            {"gb_per_s", rate * sizeof(R) / 1e9},
            {"first_value_us", (first - started_) * 1e6},
            {"host_cores", cpu_ / seconds_}};
  }

  std::vector<Reading> readings;

 private:
  double started_ = 0;
  double seconds_ = 0;
  double cpu_ = 0;
};

inline double resident_mib() {
  double size = 0;
  double resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * static_cast<double>(sysconf(_SC_PAGESIZE)) / MiB;
}

}  // namespace bench
