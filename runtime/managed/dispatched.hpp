#pragma once

#include <atomic>
#include <functional>

#include "lifecycle/core.hpp"

namespace hoststream::detail {

/// Work that a framework has accepted, but that no stream shows yet, since the framework's own
/// threads launch it. Any thread may call any member.
class Dispatched {
 public:
  /// Gives a test that is true once all that has been dispatched until now has run.
  using Mark = std::function<bool()> (*)();

  /// Without this call there is no such work.
  void follow(Mark mark) { mark_ = mark; }

  /// Waits as a part of `call`. Returns false after the timeout, and throws as that call does.
  bool await(const RawChannel& channel, const char* call, Seconds timeout,
             const std::function<bool()>& stops_waiting = {}) const;
  /// Returns false if the work waits for room that only the calling thread might make.
  bool await_unless_unread(const RawChannel& channel) const;
  /// For a wind-down. It waits for a limited time, or for as long as records keep coming.
  void await_briefly(Core& core) const noexcept;

 private:
  [[nodiscard]] bool may_be_any(Core& core) const;

  std::atomic<Mark> mark_{nullptr};
};

}  // namespace hoststream::detail
