#pragma once

#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "lifecycle/core.hpp"
#include "tap/seams.hpp"

namespace hoststream::detail::tap {

/// Has the copy engine fetch large buffers, in order, from a thread of its own.
///
/// A CUDA call blocks for as long as another thread waits in cudaFree, which may in turn wait for a
/// kernel that needs room in the ring. So the poller, which makes that room, must make no such
/// call.
class Fetcher : Immovable {
 public:
  struct Job {
    u64 number;  ///< Each job has a higher one than the job before, and none has 0.
    Byte* to;
    const Byte* from;
    std::size_t bytes;
  };

  /// It rings `progress` when a copy has completed or failed.
  Fetcher(Core& core, CopyQueue& queue, Doorbell& progress, AroundCopy around_copy);
  ~Fetcher() { stop(); }

  void add(const Job& job);
  /// Takes the oldest job that was added back, if it has this number and has not been started.
  void withdraw(u64 number);
  /// Waits for the thread, but not for the copies that it has started.
  void stop() noexcept;

  /// The number of the last job whose copy has completed.
  [[nodiscard]] u64 fetched() const { return fetched_; }
  /// True if some job is neither complete nor withdrawn.
  [[nodiscard]] bool busy() const { return unfinished_ != 0; }
  /// True if no more copies will complete.
  [[nodiscard]] bool failed() const { return failed_; }

 private:
  void run();
  std::optional<Job> take();

  Core& core_;
  CopyQueue& queue_;
  Doorbell& progress_;
  AroundCopy around_copy_;
  Doorbell bell_;
  std::mutex mutex_;  // Never held across a CUDA call.
  std::deque<Job> waiting_;
  std::atomic<u64> fetched_{0};
  std::atomic<int> unfinished_{0};
  std::atomic<bool> failed_{false};
  std::atomic<bool> stopping_{false};
  std::thread thread_;
};

}  // namespace hoststream::detail::tap
