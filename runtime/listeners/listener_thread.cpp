#include "listeners/listener_thread.hpp"

#include <stdexcept>
#include <utility>

#include "system/text.hpp"

namespace hoststream {
namespace detail {
namespace {

thread_local const Listening* own_listening = nullptr;
thread_local const Core* own_channel = nullptr;

}  // namespace

ListenerThread::ListenerThread(std::shared_ptr<Core> core, Fanout& fanout,
                               std::shared_ptr<Listening> listening,
                               std::function<void()> await_published)
    : core_(std::move(core)),
      listening_(std::move(listening)),
      await_published_(std::move(await_published)),
      came_after_close_(core_->lifecycle().reached(Phase::closed)) {
  // The callback may destroy its own Listener, so the thread uses nothing of this object.
  const auto body = [&fanout, channel = core_, listener = listening_] {
    own_listening = listener.get();
    own_channel = channel.get();
    const auto run = [&] { listener->run(); };
    listener->blocks() ? channel->crew().call_as_member(run) : run();
    fanout.remove(*listener);
    channel->lifecycle().changes().ring();
  };
  fanout.add(listening_);
  try {
    thread_ = start_thread("hoststream-hear", body);
  } catch (...) {
    listening_->end();
    fanout.remove(*listening_);
    throw;
  }
}

bool ListenerThread::runs_for(const Core& core) noexcept { return own_channel == &core; }

bool ListenerThread::on_own_thread() const noexcept { return own_listening == listening_.get(); }

template <class Condition>
bool ListenerThread::await(Seconds timeout, Condition condition) const {
  const Stopwatch waited;
  for (Waiter waiter(core_->lifecycle().changes()); !condition();) {
    const Seconds left = timeout - waited.elapsed();
    if (!(left > Seconds(0))) return false;
    // An overdue outcome rings no bell.
    waiter.pause_for_caller(std::min(left, Lifecycle::audit_patience));
  }
  return true;
}

std::optional<ListenerStats> ListenerThread::finish_for(Seconds timeout) {
  if (in_forked_child()) {
    throw std::logic_error(message("a listener cannot be used in the child of a fork"));
  }
  if (on_own_thread()) {
    throw std::logic_error(message("a listener's finish was called from its own callback"));
  }
  core_->crew().refuse_own_thread("a listener's finish");
  Lifecycle& lifecycle = core_->lifecycle();
  const WaitingForKernel waiting(lifecycle, timeout);
  const auto over = [&] {
    return listening_->ended() && (listening_->failure() || listening_->detached() ||
                                   lifecycle.cancelled() || lifecycle.outcome());
  };
  if (!await(timeout, over)) return std::nullopt;
  if (listening_->failure()) {
    failure_heard_ = true;
    std::rethrow_exception(listening_->failure());
  }
  lifecycle.rethrow();
  return stats();
}

bool ListenerThread::detach(Seconds timeout) {
  listening_->close(on_own_thread() ? Listening::State::dismissed : Listening::State::detached);
  if (on_own_thread()) return true;
  if (!await(timeout, [&] { return listening_->ended(); })) return false;
  const std::scoped_lock lock(join_mutex_);
  if (thread_.joinable()) thread_.join();
  return true;
}

std::exception_ptr ListenerThread::take_unheard_failure() {
  const bool failed = listening_->ended() && listening_->failure();
  return failed && !failure_heard_.exchange(true) ? listening_->failure() : nullptr;
}

void ListenerThread::catch_up(bool may_await_end) {
  Lifecycle& lifecycle = core_->lifecycle();
  if (listening_->ended()) return;
  if (lifecycle.reached(Phase::closed) && !came_after_close_ && may_await_end) {
    finish_for(forever);
  } else {
    await_published_();
  }
}

template <class Attempt>
void ListenerThread::persist(Attempt attempt) {
  // Only the end of the process gives up on a callback.
  TimeLimit limit(std::chrono::seconds(5));
  while (!attempt(std::chrono::milliseconds(10)) && !given_up_) {
    if (!limit.lasts(listening_->stats().delivered) && process_is_ending()) given_up_ = true;
  }
}

void ListenerThread::await_last_call() noexcept {
  if (blocks() && process_is_ending()) given_up_ = true;  // The channel has waited for it already.
  persist([&](Seconds time) { return await(time, [&] { return listening_->ended(); }); });
}

void ListenerThread::take_rest() noexcept {
  if (listening_->blocks() && listening_->accepts()) await_published_();
  persist([&](Seconds time) { return detach(time); });
}

void ListenerThread::wind_down() noexcept {
  take_rest();
  if (const auto failure = take_unheard_failure())
    say(message("a listener's callback threw, and nobody called its finish: ", text_of(failure)));
}

}  // namespace detail

Listener::Listener(std::shared_ptr<detail::ListenerThread> thread) noexcept
    : thread_(std::move(thread)) {}

Listener& Listener::operator=(Listener&& other) noexcept {
  if (this != &other) {
    release();
    thread_ = std::move(other.thread_);
  }
  return *this;
}

Listener::~Listener() { release(); }

void Listener::release() noexcept {
  if (!thread_ || thread_->in_forked_child()) return detail::forget(thread_);
  thread_->wind_down();
}

ListenerStats Listener::stats() const noexcept {
  return thread_ ? thread_->stats() : ListenerStats{};
}

ListenerStats Listener::finish() {
  return *finish_for(forever);  // NOLINT(bugprone-unchecked-optional-access): there is no timeout
}

std::optional<ListenerStats> Listener::finish_for(Seconds timeout) {
  if (thread_) return thread_->finish_for(timeout);
  throw std::logic_error(
      detail::message("this listener listens to nothing, or has been moved from"));
}

}  // namespace hoststream
