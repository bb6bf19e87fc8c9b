#pragma once

#include <mutex>
#include <thread>

#include "lifecycle/core.hpp"
#include "listeners/fanout.hpp"

namespace hoststream::detail {

/// A listener at work on its thread. Listener documents these members.
class ListenerThread : Immovable {
 public:
  /// `core` owns `fanout`. `await_published` waits until that has been offered what is published.
  ListenerThread(std::shared_ptr<Core> core, Fanout& fanout, std::shared_ptr<Listening> listening,
                 std::function<void()> await_published);
  /// The thread is left running only if its own callback destroys this.
  ~ListenerThread() {
    if (thread_.joinable()) thread_.detach();
  }

  [[nodiscard]] ListenerStats stats() const noexcept { return listening_->stats(); }
  std::optional<ListenerStats> finish_for(Seconds timeout);
  /// Returns false if the last call is still to end after `timeout`. Other threads may be in any
  /// member meanwhile, this one too.
  bool detach(Seconds timeout = forever) noexcept;
  /// Throws a failure that no call has thrown yet.
  void rethrow_unheard();
  /// Takes what is published, if it blocks, and detaches. A failure that nobody has heard goes to
  /// stderr.
  void wind_down() noexcept;
  [[nodiscard]] bool in_forked_child() const noexcept { return core_->in_forked_child(); }

 private:
  template <class Condition>
  bool await(Seconds timeout, Condition condition) const;
  [[nodiscard]] bool on_own_thread() const noexcept;

  const std::shared_ptr<Core> core_;
  const std::shared_ptr<Listening> listening_;
  const std::function<void()> await_published_;
  std::atomic<bool> failure_heard_{false};
  std::mutex join_mutex_;
  std::thread thread_;
};

}  // namespace hoststream::detail
