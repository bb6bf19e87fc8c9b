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

  /// True if the calling thread is that of one of this channel's listeners.
  static bool runs_for(const Core& core) noexcept;

  [[nodiscard]] ListenerStats stats() const noexcept { return listening_->stats(); }
  std::optional<ListenerStats> finish_for(Seconds timeout);
  /// Returns false if the last call is still to end after `timeout`. Other threads may be in any
  /// member meanwhile, this one too.
  bool detach(Seconds timeout = forever);
  /// The callback's failure, unless `finish_for` has thrown it or this has given it before.
  std::exception_ptr take_unheard_failure();
  [[nodiscard]] bool blocks() const { return listening_->blocks(); }
  /// Waits for the channel's end if the channel was closed since the listener came, and otherwise
  /// for what is published.
  void catch_up(bool may_await_end);
  /// After the channel's end, waits until the callback has had what is in the queue.
  void await_last_call() noexcept;
  /// Takes what is published, if it blocks, and detaches.
  void take_rest() noexcept;
  /// Does that too, and a failure that nobody has heard goes to stderr.
  void wind_down() noexcept;
  [[nodiscard]] bool in_forked_child() const noexcept { return core_->in_forked_child(); }

 private:
  template <class Condition>
  bool await(Seconds timeout, Condition condition) const;
  template <class Attempt>
  void persist(Attempt attempt);
  [[nodiscard]] bool on_own_thread() const noexcept;

  const std::shared_ptr<Core> core_;
  const std::shared_ptr<Listening> listening_;
  const std::function<void()> await_published_;
  const bool came_after_close_;
  std::atomic<bool> failure_heard_{false};
  std::atomic<bool> given_up_{false};
  std::mutex join_mutex_;
  std::thread thread_;
};

}  // namespace hoststream::detail
