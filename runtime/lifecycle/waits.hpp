// How a user's thread waits for a drain or for the end.
#pragma once

#include <memory>
#include <optional>

#include "lifecycle/core.hpp"

namespace hoststream::detail {

/// One call of `drain` or `finish`. Its waiting may come in slices, which count as one wait.
class Await : public Interface {
 public:
  /// Goes on for up to `timeout`. Once it is done, it rethrows a failure or returns true.
  bool resume(Seconds timeout);

 protected:
  /// `timeout` is that of all slices together.
  Await(std::shared_ptr<Core> core, const char* call, Seconds timeout);

  /// Looks once whether the wait is over.
  virtual Step step() = 0;
  /// False if the wait can end although nobody takes the records that have come.
  virtual bool needs_delivery() { return true; }

  const std::shared_ptr<Core> core_;
  Lifecycle& lifecycle_;

 private:
  void refuse_to_wait_for_itself();

  const char* call_;
  WaitingForKernel waiting_;
  std::optional<TimeLimit> backlog_limit_;
};

/// Closes, and waits for the outcome.
class Finish final : public Await {
 public:
  Finish(std::shared_ptr<Core> core, Seconds timeout, const Streams& streams);

 private:
  Step step() override;
};

/// A wait without a timeout, as the C API resumes it.
inline RawWait sliced(std::shared_ptr<Await> wait) {
  return std::bind_front(&Await::resume, std::move(wait));
}

}  // namespace hoststream::detail
