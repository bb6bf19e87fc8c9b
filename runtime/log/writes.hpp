#pragma once

#include <deque>
#include <future>
#include <hoststream/seconds.hpp>
#include <mutex>

#include "log/lines.hpp"

namespace hoststream::detail::log {

/// Makes lines on a few threads at once, and writes them to a file in the order of starting. One
/// thread alone would bound a flood of entries at about two million a second.
class Writes {
 public:
  explicit Writes(std::FILE* file) : file_(file) {}

  /// Has a new thread call `make`, which gives Lines. One thread at a time may call this. It may
  /// throw the failure of an earlier write.
  template <class Make>
  void start(Make make) {
    for (; started_.size() >= most_at_once; started_.pop_front()) started_.front().get();
    auto write = [this, make = std::move(make), before = last()]() mutable {
      const auto earlier = std::move(before);  // Otherwise each write would keep all earlier ones.
      Lines lines = make();
      if (earlier.valid()) earlier.get();
      lines.write_to(file_);
    };
    started_.push_back(std::async(std::launch::async, std::move(write)));
    const std::scoped_lock lock(mutex_);
    last_ = started_.back();
  }

  /// Waits for the writes that have been started, and returns false if the time is up first. Once
  /// a write has failed, it always throws that failure. Any thread may call it.
  bool wait_for(Seconds timeout) const {
    const auto write = last();
    if (!write.valid()) return true;
    const bool in_time = timeout >= forever || write.wait_for(timeout) == std::future_status::ready;
    if (in_time) write.get();
    return in_time;
  }

 private:
  static constexpr std::size_t most_at_once = 6;

  std::shared_future<void> last() const {
    const std::scoped_lock lock(mutex_);
    return last_;
  }

  std::FILE* file_;
  std::deque<std::shared_future<void>> started_;
  mutable std::mutex mutex_;
  std::shared_future<void> last_;
};

}  // namespace hoststream::detail::log
