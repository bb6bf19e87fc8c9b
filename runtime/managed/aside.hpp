// Work on a library thread, for a thread that must not wait for it, or whose wait a user may end.
#pragma once

#include <future>

#include "system/caller.hpp"
#include "system/process.hpp"

namespace hoststream::detail {

/// What `work` has captured is destroyed before the result is ready. Without a thread to spare, the
/// calling thread does the work.
inline std::future<void> run_aside(std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<void()>>(
      [work = std::move(work)]() mutable { std::exchange(work, nullptr)(); });
  std::future<void> done = task->get_future();
  try {
    start_thread("hoststream-end", [task] { (*task)(); }).detach();
  } catch (const std::exception&) {
    Caller::announce_wait();
    (*task)();
  }
  return done;
}

/// Throws what the work has thrown, or what has interrupted the wait.
inline void await_aside(std::future<void>&& done) {
  do {
    Caller::allow_interrupt();
  } while (done.wait_for(Caller::interval) != std::future_status::ready);
  done.get();
}

}  // namespace hoststream::detail
