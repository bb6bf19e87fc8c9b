// What all trials of one question share: the kernel's memory, the clocks, and the reading.
#pragma once

#include <functional>

#include "choice/paced.cuh"

namespace bench::choice {

/// Reads every word of the records that one consumer gets, and notes when some of them came.
class alignas(128) Consumer {
 public:
  struct Arrival {
    u32 made;  ///< The low bits of the producer's time.
    double read;
  };

  explicit Consumer(Load load);
  void read(const void* data, std::size_t count);

  u64 records = 0;
  u32 sum = 0;
  double last_read = 0;
  std::vector<Arrival> arrivals;

 private:
  u32 words_each_;
  u64 stride_;
  u64 next_noted_ = 0;
};

class Rig {
 public:
  /// Launches the trial's kernels, and returns once the consumers have read every record.
  using Run = std::function<void(const Job& job)>;

  Rig(hoststream::Backend producers, Load produced);

  /// Warms `run` up, and then times it. The result's `slowdown` is left for `measure` to set, from
  /// `steps`.
  Result time(const Variant& variant, const Run& run);
  /// Sleeps until the schedule's end, so that waiting for the kernel counts as no host core.
  void sleep_out() const;

  /// Stores records in device memory, for the baseline and for relaunching.
  template <class R>
  void store(const Job& job, void* records, u64 mask) {
    launcher.launch(grid, Store<R>{job, static_cast<R*>(records), mask});
  }

  hoststream::Backend backend;
  Load load;
  app::Launcher launcher;
  app::Grid grid{};
  std::vector<Consumer> consumers;
  double host_deadline = 0;
  /// Of work, in the last trial.
  u64 steps = 0;

 private:
  Result time_for(double duration, const Variant& variant, const Run& run);

  std::shared_ptr<u32[]> table_;
  std::shared_ptr<Effort[]> efforts_;
  double host_end_ = 0;
};

/// The kernels for one size of record.
struct Kernels {
  Result (*through_channel)(Rig& rig, const Variant& variant);
  void (Rig::*store)(const Job& job, void* records, u64 mask);
};
using StoreKernel = decltype(Kernels::store);

/// `record_bytes` is one of `record_sizes`.
Kernels kernels_for(u32 record_bytes);
/// It needs a GPU.
Result relaunch(Rig& rig, Variant variant, StoreKernel store);

}  // namespace bench::choice
