#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <hoststream/channel.hpp>

#include "stream_demo/settings.hpp"
#include "stream_demo/summary.hpp"

namespace demo {

/// Times a run, shows the live line, and stops the kernel on a signal, at the end of the duration,
/// or when nobody reads the output.
class Monitor {
 public:
  explicit Monitor(const Settings& settings) : settings_(settings) {}

  /// Call with each batch of values.
  void note_value() {
    if (!any_value_.load(std::memory_order_relaxed) && !any_value_.exchange(true)) {
      first_value_ = elapsed();
    }
  }
  void stop() { stopping_ = true; }
  [[nodiscard]] bool stopping() const { return stopping_; }

  /// `produce` runs on a thread of its own, and returns when the last kernel has ended.
  template <class T>
  Summary run(hoststream::Channel<T>& channel, const std::function<void()>& produce) {
    Summary summary = run({.stats = [&] { return channel.stats(); },
                           .request_stop = [&] { channel.request_stop(); },
                           .finish = [&] { channel.finish(); }},
                          produce);
    summary.record_bytes = sizeof(T);
    return summary;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Controls {
    std::function<hoststream::Stats()> stats;
    std::function<void()> request_stop;
    std::function<void()> finish;
  };

  Summary run(const Controls& channel, const std::function<void()>& produce);
  [[nodiscard]] double elapsed() const {
    return hoststream::Seconds(Clock::now() - start_).count();
  }

  const Settings& settings_;
  Clock::time_point start_;
  std::atomic<bool> stopping_{false};
  std::atomic<bool> any_value_{false};
  double first_value_ = 0;
};

}  // namespace demo
