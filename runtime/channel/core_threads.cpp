// Starts and stops a channel's threads: a poller for each partition, a supervisor and a watchdog.
#include <hoststream/error.hpp>
#include <stdexcept>

#include "channel/core.hpp"
#include "channel/watchdog.hpp"
#include "delivery/poller.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// A thread that takes longer than this to leave, outside user code, is stuck in a CUDA call.
constexpr Seconds exit_patience = std::chrono::milliseconds(200);

thread_local const Core* own_core = nullptr;

}  // namespace

void Core::start_threads() {
  const std::vector<int>& chosen = state.options.consumer_cpus;
  const auto node = state.device.numa_node();
  const std::vector<int> near = node ? usable_cpus_of_node(*node) : std::vector<int>{};
  threads_.reserve(state.partitions() + 2);
  for (u32 p = 0; p < state.partitions(); ++p) {
    start_thread("hoststream-" + std::to_string(p),
                 chosen.empty() ? near : std::vector{chosen[p % chosen.size()]}, !chosen.empty(),
                 [this, p] { poll(p); });
  }
  start_thread("hoststream-sup", {}, false, [this] { supervise(); });
  start_thread("hoststream-dog", {}, false,
               [this] { watch_for_stalls(state, Tether(weak_from_this())); });
}

void Core::start_thread(const std::string& name, const std::vector<int>& cpus, bool cpus_required,
                        std::function<void()> body) {
  threads_.push_back(
      detail::start_thread(name, [self = shared_from_this(), body = std::move(body)] {
        own_core = self.get();
        body();
        --self->threads_running_;
        self->state.changes.ring();
      }));
  ++threads_running_;
  if (!cpus.empty() && !restrict_to_cpus(threads_.back(), cpus) && cpus_required) {
    throw std::invalid_argument(message("an entry of consumer_cpus is ", cpus.front(),
                                        "; allowed: the CPUs that this process may run on"));
  }
}

void Core::poll(u32 partition) {
  try {
    if (state.options.mode == Mode::batch) state.device.adopt_thread();
  } catch (const Error&) {
    state.fault(std::current_exception());
  }
  Waiter waiter(state.changes);
  while (consumer_ == nullptr && !state.cancelled) waiter.pause(long_nap);
  if (Consumer* consumer = consumer_) {
    try {
      Poller(state, partition, *consumer).run();
    } catch (...) {
      state.exact = false;
      state.fail(std::current_exception());
      state.cancel();
    }
    consumer->leave();
  }
  state.progress[partition].activity = Activity::stopped;
  state.announce();
}

void Core::supervise() {
  try {
    state.device.adopt_thread();
  } catch (const Error&) {
    state.fault(std::current_exception());
  }
  supervisor_.run();
  Waiter waiter(state.changes);
  // After an early fault, users may still be subscribing; their first use ends that.
  while (!state.abandoned && (consumer_ == nullptr || !state.pollers_stopped())) {
    waiter.pause(long_nap);
  }
  subscribers_.call_on_end();
  state.ended = true;
  state.announce();
  audit();
  state.changes.ring();
}

/// Makes later pushes fail at once, and catches a producer that `close` was not told about.
void Core::audit() {
  Audit found = Audit::unknown;
  try {
    state.settle_storage();
    if (state.exact && !state.abandoned) found = state.storage->seal(audit_patience);
  } catch (const Error&) {
    found = Audit::unknown;  // Some later work has faulted; this channel's had ended.
  }
  const std::scoped_lock lock(outcome_mutex_);
  if (outcome_fixed_.exchange(true)) return;
  if (found == Audit::busy) state.exact = false;
  if (found == Audit::busy || (found == Audit::quiet && !state.cancelled)) {
    state.fail(std::make_exception_ptr(std::logic_error(message(
        "a producer was still pushing when the channel ended. Pass every stream that runs "
        "one to close or finish (0 is the default stream), or join CPU producers first."))));
  }
}

void Core::refuse_own_thread(const char* call) const {
  if (own_core != this) return;
  throw std::logic_error(
      message(call, " was called from one of the channel's own callbacks, and ",
              "would wait for itself. Use request_stop, cancel or close there."));
}

int Core::running_user_code() const {
  int running = state.user_calls;
  for (const Progress& progress : state.progress) {
    const Activity activity = progress.activity;
    if (activity == Activity::in_callback || activity == Activity::awaiting_turn) ++running;
  }
  return running;
}

void Core::shut_down() noexcept {
  state.abandoned = true;
  state.cancel();

  const int own = own_core == this ? 1 : 0;  // A callback may destroy its own channel.
  const Stopwatch waited;
  Waiter waiter(state.changes);
  while (threads_running_ > own &&
         (waited.elapsed() < exit_patience || running_user_code() > own)) {
    waiter.pause();
  }
  const bool all_left = threads_running_ == 0;
  for (std::thread& thread : threads_) all_left ? thread.join() : thread.detach();
  threads_.clear();
  if (own == 0) subscribers_.clear();  // What they captured dies now, not with the last lease.
}

}  // namespace hoststream::detail
