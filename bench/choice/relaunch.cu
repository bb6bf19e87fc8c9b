// What people write without the library: a launch for each slice of time, whose records are copied
// and read while the next one runs.
#include <deque>

#include "choice/rig.cuh"
#include "gpu.cuh"

namespace bench::choice {
namespace {

constexpr std::size_t buffer_bytes = 8 * MiB;

/// One slice's records on both sides, and the events after its kernel and after its copy.
struct Buffer {
  explicit Buffer(const app::Launcher& launcher) : device(launcher.allocate<char>(buffer_bytes)) {
    check(cudaEventCreateWithFlags(&produced, cudaEventDisableTiming));
    check(cudaEventCreateWithFlags(&copied, cudaEventDisableTiming));
    check(cudaEventCreateWithFlags(&wakes, cudaEventDisableTiming | cudaEventBlockingSync));
  }

  std::shared_ptr<char[]> device;
  std::shared_ptr<char[]> host = pinned<char>(buffer_bytes);
  app::Launcher copier{hoststream::Backend::cuda};
  cudaEvent_t produced = nullptr;
  cudaEvent_t copied = nullptr;
  cudaEvent_t wakes = nullptr;  ///< Stands for `copied` where the thread sleeps while it waits.
  u64 records = 0;
};

/// Pinning takes longer than a trial, so buffers are kept until the program ends.
Buffer& buffer(Rig& rig, std::size_t index) {
  static auto* const buffers = new std::deque<Buffer>;
  while (buffers->size() <= index) buffers->emplace_back(rig.launcher);
  return (*buffers)[index];
}

/// The threads take turns to launch, and each has two buffers.
class Relauncher {
 public:
  Relauncher(Rig& rig, const Job& whole, double slice_ns, StoreKernel store)
      : rig_(rig), whole_(whole), slice_ns_(slice_ns), store_(store) {}

  void serve(u32 me) try {
    const std::size_t threads = rig_.consumers.size();
    for (u64 slice = me, own = 0;; slice += threads, ++own) {
      spin_until([&] { return launched_ == slice || ended_; });
      const bool more = !ended_ && launch(slice, buffer(rig_, 2 * me + own % 2));
      if (more) {
        ++launched_;
      } else {
        ended_ = true;
      }
      if (own != 0) read(buffer(rig_, 2 * me + (own - 1) % 2), rig_.consumers[me]);
      if (!more) return;
    }
  } catch (...) {
    ended_ = true;
    throw;
  }

 private:
  bool launch(u64 slice, Buffer& into) {
    const Schedule& all = whole_.schedule;
    const auto time_of = [&](u64 number) { return static_cast<double>(number) * slice_ns_; };
    const auto turn_of = [&](u64 number) {
      return std::min(all.end_turn, static_cast<u64>(std::ceil(time_of(number) / all.interval)));
    };
    const auto end_of = [&](u64 number) { return all.start + static_cast<u64>(time_of(number)); };
    if (end_of(slice) >= all.work_until || now() > rig_.host_deadline) return false;
    Job job = whole_;
    job.schedule.first_turn = turn_of(slice);
    job.schedule.end_turn = turn_of(slice + 1);
    job.schedule.work_until = std::min(end_of(slice + 1), all.work_until);
    job.schedule.deadline = UINT64_MAX;  // The host counts on every record of a slice.
    into.records = (job.schedule.end_turn - job.schedule.first_turn) * all.lanes;
    (rig_.*store_)(job, into.device.get(), UINT64_MAX);
    cudaStream_t copies = into.copier.streams().front();
    check(cudaEventRecord(into.produced, rig_.launcher.streams().front()));
    check(cudaStreamWaitEvent(copies, into.produced));
    check(cudaMemcpyAsync(into.host.get(), into.device.get(), into.records * rig_.load.record_bytes,
                          cudaMemcpyDefault, copies));
    check(cudaEventRecord(end_of_copy(into), copies));
    return true;
  }

  /// Long slices leave time to sleep, which spares a core.
  [[nodiscard]] cudaEvent_t end_of_copy(const Buffer& of) const {
    return slice_ns_ >= 1e6 ? of.wakes : of.copied;
  }

  void read(const Buffer& from, Consumer& consumer) const {
    check(cudaEventSynchronize(end_of_copy(from)));
    if (from.records != 0) consumer.read(from.host.get(), from.records);
  }

  Rig& rig_;
  Job whole_;
  double slice_ns_;
  StoreKernel store_;
  std::atomic<u64> launched_{0};
  std::atomic<bool> ended_{false};
};

}  // namespace

Result relaunch(Rig& rig, Variant variant, StoreKernel store) {
  // Rounding can give a slice one turn more than its share.
  const double room = buffer_bytes - std::size_t{rig.load.lanes} * rig.load.record_bytes * 2;
  variant.slice_us = std::min(variant.slice_us, room / rig.load.record_bytes / rig.load.rate * 1e6);
  buffer(rig, 2 * variant.consumers - 1);
  Result result = rig.time(variant, [&](const Job& job) {
    Relauncher relauncher(rig, job, variant.slice_us * 1e3, store);
    Trial unused(0);
    run_on_threads(unused, variant.consumers, [&](u32 me) { relauncher.serve(me); });
    rig.launcher.wait();
  });
  // A kernel that is behind needs longer for each slice's records.
  if (!result.held && result.rate > 0) result.variant.slice_us *= rig.load.rate / result.rate;
  return result;
}

}  // namespace bench::choice
