// Work on a library thread, for a thread that must not wait for it, or whose wait a user may end.
#pragma once

#include <future>

#include "system/caller.hpp"
#include "system/process.hpp"

namespace hoststream::detail {

/// Gives the failure as a value, so that the thread which reads it also frees it. ThreadSanitizer
/// cannot see the count by which threads would otherwise share it.
using Aside = std::future<std::exception_ptr>;

/// What `work` has captured is destroyed before the result is ready. Without a thread to spare, the
/// calling thread does the work.
inline Aside run_aside(std::function<void()> work) {
  const auto task = std::make_shared<std::packaged_task<std::exception_ptr()>>(
      [work = std::move(work)]() mutable -> std::exception_ptr {
        try {
          std::exchange(work, nullptr)();
        } catch (...) {
          return std::current_exception();
        }
        return nullptr;
      });
  Aside done = task->get_future();
  try {
    start_thread("hoststream-end", [task] { (*task)(); }).detach();
  } catch (const std::exception&) {
    Caller::announce_wait();
    (*task)();
  }
  return done;
}

/// Throws what the work has thrown, or what has interrupted the wait.
inline void await_aside(Aside&& done, const std::function<bool()>& stops_waiting = {}) {
  do {
    Caller::allow_interrupt();
    if (stops_waiting && stops_waiting()) return;
  } while (done.wait_for(Caller::interval) != std::future_status::ready);
  if (const std::exception_ptr failure = done.get()) std::rethrow_exception(failure);
}

}  // namespace hoststream::detail
