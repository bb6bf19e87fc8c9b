#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <vector>

#include "log/lines.hpp"
#include "system/process.hpp"

namespace hoststream::detail::log {

/// A few threads that make the lines of a flood. One alone makes two to five million a second.
class Formatters {
 public:
  using Task = std::packaged_task<Lines()>;

  /// Starts as many as the system allows, which may be none.
  Formatters() {
    const unsigned wanted = std::min(most, std::thread::hardware_concurrency());
    threads_.reserve(wanted);
    try {
      while (threads_.size() + 1 < wanted)
        threads_.push_back(start_thread("hoststream-log", [this] { serve(); }));
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `await` does their work
    }
  }
  Formatters(const Formatters&) = delete;
  Formatters& operator=(const Formatters&) = delete;
  ~Formatters() {
    std::unique_lock lock(mutex_);
    is_ending_ = true;
    lock.unlock();
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  std::future<Lines> start(Task task) {
    std::future<Lines> result = task.get_future();
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    changed_.notify_one();
    return result;
  }

  /// Does other tasks until this one is done.
  void await(const std::future<Lines>& lines) {
    while (lines.wait_for(std::chrono::seconds(0)) != std::future_status::ready) {
      std::unique_lock lock(mutex_);
      if (tasks_.empty()) break;
      run_one(lock);
    }
    lines.wait();
  }

 private:
  static constexpr unsigned most = 7;

  void serve() {
    while (true) {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return is_ending_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      run_one(lock);
    }
  }

  void run_one(std::unique_lock<std::mutex>& lock) {
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  bool is_ending_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace hoststream::detail::log
