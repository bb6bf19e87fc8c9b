#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "lifecycle/lifecycle.hpp"

namespace hoststream::detail {

class Core;

/// The threads of one lifecycle. Each shares ownership of the core, so that one which is stuck in a
/// CUDA call can be left behind.
class Crew : Immovable {
 public:
  explicit Crew(Core& core) : core_(core) {}

  /// Starts a thread on which user code may run. Returns false if the system lets it run on none of
  /// `cpus`; with none, it inherits those of the caller.
  bool start(const std::string& name, std::function<void()> body,
             const std::vector<int>& cpus = {});
  /// Starts a thread for a short errand. Without a thread to spare, the caller does it.
  void send(const std::string& name, const std::function<void()>& errand);
  /// Waits for the threads of an abandoned lifecycle. Returns false if one is still in user code.
  bool dismiss() noexcept;

  /// Runs user code on the calling thread, which counts as one of the crew meanwhile.
  void call_as_member(const std::function<void()>& code) const;
  [[nodiscard]] bool has_this_thread() const;
  /// Throws if the calling thread is one that `call` would wait for.
  void refuse_own_thread(const char* call) const;

 private:
  std::thread make_thread(const std::string& name, std::function<void()> body);

  Core& core_;
  std::mutex mutex_;  // A Resident may add its thread at any time.
  std::vector<std::thread> threads_;
  std::atomic<int> running_{0};
};

}  // namespace hoststream::detail
