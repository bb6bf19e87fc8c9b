// The latency of the sequence's values. They have no room for a time, so the kernel and the
// callback each note the times of the same sample of them.
#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "common/clock.cuh"
#include "stream_demo/summary.hpp"

namespace demo {

/// The sample is drawn evenly from all values of each block's first thread, however many those are.
struct SamplePlaces {
  static constexpr app::u32 none = ~0U;
  app::u32 block_threads;  ///< A power of two.
  app::u32 each;           ///< The places that a block has.

  [[nodiscard]] HOSTSTREAM_HOST_DEVICE bool samples(app::u32 producer) const {
    return (producer & (block_threads - 1)) == 0;
  }

  /// A later value takes an earlier one's place with falling odds, as in a reservoir sample.
  [[nodiscard]] HOSTSTREAM_HOST_DEVICE app::u32 of(app::u32 producer, app::u64 number) const {
    if (!samples(producer) || number >> 32 != 0) return none;
    const app::u64 drawn = number < each ? number : (number + 1) * app::mix(number, producer) >> 32;
    return drawn < each ? producer / block_threads * each + drawn : none;
  }
};

template <class Time>
struct Noted {
  app::u64 count;  ///< The value's number + 1, or 0 if the place is unused.
  Time time;
};

/// The kernel's side.
struct PushTimes {
  SamplePlaces places;
  Noted<app::u64>* noted;

  template <class Clock>
  HOSTSTREAM_HOST_DEVICE void note(app::u32 producer, app::u64 number, Clock clock) const {
    const app::u32 place = places.of(producer, number);
    if (place != SamplePlaces::none) noted[place] = {number + 1, clock()};
  }
};

class LatencySample {
 public:
  LatencySample(app::Launcher& launcher, app::Grid grid)
      : launcher_(launcher),
        places_{grid.threads, std::max(16384 / grid.blocks, 1U)},
        read_(std::size_t{places_.each} * grid.blocks),
        pushed_(launcher.allocate<Noted<app::u64>>(read_.size())),
        before_(app::align_clocks(launcher)) {
    launcher.copy(pushed_.get(), std::vector<Noted<app::u64>>(read_.size()).data(), bytes());
  }

  [[nodiscard]] SamplePlaces places() const { return places_; }
  [[nodiscard]] PushTimes push_times() const { return {places_, pushed_.get()}; }
  [[nodiscard]] app::u64 producer_now() const {
    const app::Moment then = before_.required();
    return then.producer + static_cast<app::u64>((app::host_time() - then.host) * 1e9);
  }

  /// A block stays on one partition, so partitions may call this side by side.
  void note_read(app::u32 producer, app::u64 number) {
    const app::u32 place = places_.of(producer, number);
    if (place < read_.size()) read_[place] = {number + 1, app::host_time()};
  }

  /// Call it after the kernel's end. It gives nothing if none of the sample was delivered.
  std::optional<Latency> result() {
    const app::Moment after = app::align_clocks(launcher_);
    std::vector<Noted<app::u64>> pushed(read_.size());
    launcher_.copy(pushed.data(), pushed_.get(), bytes());
    std::vector<double> seconds;
    for (std::size_t place = 0; place < read_.size(); ++place) {
      if (read_[place].count == 0 || read_[place].count != pushed[place].count) continue;
      seconds.push_back(read_[place].time - app::as_host_time(pushed[place].time, before_, after));
    }
    if (seconds.empty() || !before_.aligned() || !after.aligned()) return std::nullopt;
    std::ranges::sort(seconds);
    return Latency{seconds[seconds.size() / 2], seconds[seconds.size() * 99 / 100]};
  }

 private:
  [[nodiscard]] std::size_t bytes() const { return read_.size() * sizeof(Noted<app::u64>); }

  app::Launcher& launcher_;
  SamplePlaces places_;
  std::vector<Noted<double>> read_;
  std::shared_ptr<Noted<app::u64>[]> pushed_;
  app::Moment before_;
};

}  // namespace demo
