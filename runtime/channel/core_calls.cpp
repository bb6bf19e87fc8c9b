// What a channel does on its users' threads.
#include <algorithm>
#include <hoststream/detail/handle.hpp>
#include <hoststream/error.hpp>
#include <stdexcept>

#include "channel/core.hpp"
#include "channel/options.hpp"
#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// The time that a thread which has received before gets, to hand that job to another.
constexpr Seconds handover_patience = std::chrono::milliseconds(250);
/// The most that is added to it while no thread has received at all.
constexpr Seconds start_patience = std::chrono::seconds(3);
/// The audit's copies take some 20 us, unless they are queued behind another channel's kernel.
constexpr Seconds audit_patience = std::chrono::milliseconds(250);

/// Lets the watchdog notice a feed's only writer that waits for a kernel that waits for it.
class WaitingForKernel {
 public:
  WaitingForKernel(State& state, Seconds timeout) : state_(timeout >= forever ? &state : nullptr) {
    if (state_ != nullptr) state_->waiting_thread = std::this_thread::get_id();
  }
  WaitingForKernel(const WaitingForKernel&) = delete;
  WaitingForKernel& operator=(const WaitingForKernel&) = delete;
  ~WaitingForKernel() {
    std::thread::id self = std::this_thread::get_id();
    if (state_ != nullptr) state_->waiting_thread.compare_exchange_strong(self, {});
  }

 private:
  State* state_;
};

}  // namespace

class Core::SelfWait {
 public:
  SelfWait(Core& core, const char* call) : core_(core), call_(call) {}

  void check() {
    if (!core_.leases_) return;
    const State& state = core_.state;
    bool pending = false;
    for (u32 p = 0; p < state.partitions(); ++p) {
      const Progress& progress = state.progress[p];
      pending |= progress.has_undelivered() || progress.held_up || producer_blocked(state.ring(p));
    }
    const auto receivers = core_.leases_->receivers();
    if (!pending || state.cancelled || receivers == Leases::Receivers::others) {
      waited_.restart();
      return;
    }
    // If nobody has received yet, a thread may still be about to; `on_stall` has its say first.
    const bool nobody = receivers == Leases::Receivers::nobody;
    const Seconds extra =
        nobody ? std::min(state.options.stall_timeout, start_patience) : Seconds(0);
    if (waited_.elapsed() - extra * 1.25 < handover_patience) return;
    state.rethrow();  // A fault matters more than the misuse.
    throw std::logic_error(message(
        call_, " would wait for ever: records are waiting, the channel has no subscriber, and no ",
        "other thread has called receive. Call close, receive until the end, and then finish."));
  }

 private:
  Core& core_;
  const char* call_;
  Stopwatch waited_;
};

Consumer& Core::choose_consumer() {
  if (Consumer* chosen = consumer_) return *chosen;
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ == nullptr) {
    if (subscribers_.empty()) leases_ = std::make_unique<Leases>(state);
    consumer_ = leases_ ? static_cast<Consumer*>(leases_.get()) : &subscribers_;
    state.announce();
  }
  return *consumer_;
}

RawWriter Core::writer(std::optional<int> partition) {
  const Ring& all = state.storage->producer_ring();
  if (partition) validated_partition(*partition, all.partitions);
  choose_consumer();
  const u64 handle = reinterpret_cast<u64>(all.channel) | (all.for_gpu ? handle_for_gpu : 0);
  if (!partition) return {all, handle};
  return {all.partition(*partition), with_partition(handle, *partition)};
}

void Core::subscribe(RawCallback callback, SubscribeOptions options) {
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ != nullptr) {
    throw std::logic_error(
        message("subscribe came too late, and would miss records: it must precede the first "
                "writer(), drain, close or finish, and cannot be mixed with receive."));
  }
  subscribers_.add(std::move(callback), std::move(options));
}

Leases& Core::pull_consumer(const char* call) {
  if (&choose_consumer() != &subscribers_) return *leases_;
  throw std::logic_error(message(call, " cannot be mixed with subscribe: use one or the other"));
}

int Core::fd() { return pull_consumer("fd").fd(); }

RawLease Core::receive(Seconds timeout) {
  Leases& leases = pull_consumer("receive");
  const WaitingForKernel waiting(state, timeout);
  const Stopwatch waited;
  Waiter waiter = state.waiter_on(state.arrivals);
  while (true) {
    const bool ended = state.cancelled || state.pollers_stopped();
    if (const auto offer = leases.try_receive()) {
      return {shared_from_this(), offer->records, offer->number};
    }
    if (ended) {
      state.rethrow();
      return RawLease(Received::ended);
    }
    const Seconds left = timeout - waited.elapsed();
    if (!(left > Seconds(0))) return RawLease(Received::timed_out);
    waiter.pause(std::min(left, long_nap));
  }
}

void Core::drain(const Streams& streams) {
  refuse_own_thread("drain");
  choose_consumer();
  state.device.check_launches();
  const Counted no_lingering(state.draining);
  const WaitingForKernel waiting(state, forever);
  SelfWait self_wait(*this, "drain");
  Waiter waiter(state.changes);
  const auto wait_until = [&](auto condition) {
    for (; !condition(); waiter.pause()) self_wait.check();
  };

  Supervisor::Markers work = supervisor_.mark(streams);
  wait_until([&] { return supervisor_.reached(work); });

  // All of that work's commits are visible now, though another kernel's holes may lie before them.
  std::array<std::optional<u32>, max_partitions> last;
  for (u32 p = 0; p < state.partitions(); ++p) {
    last[p] = last_committed(state.ring(p), state.progress[p].read);
  }
  if (std::ranges::any_of(last, &std::optional<u32>::has_value)) state.changes.ring();
  waiter.reset();
  for (u32 p = 0; p < state.partitions(); ++p) {
    const Progress& progress = state.progress[p];
    if (const auto ticket_to_pass = last[p]) {
      wait_until(
          [&] { return progress.stopped() || !not_after(ticket(progress.read), *ticket_to_pass); });
    }
    const u32 read = ticket(progress.read);
    const u64 taken = progress.taken;
    // With callbacks, the room is back too, so that the next step drops nothing that would fit.
    wait_until([&] {
      if (progress.stopped()) return true;
      return leases_ ? progress.delivered >= taken : not_after(read, ticket(progress.released));
    });
  }
  if (!state.exact) wait_until([&] { return state.pollers_stopped(); });
  state.rethrow();
}

void Core::close(const Streams& streams) {
  choose_consumer();
  supervisor_.close(streams);
}

std::optional<Stats> Core::finish_for(Seconds timeout, const Streams& streams) {
  refuse_own_thread("finish");
  const Stopwatch waited;
  close(streams);
  const WaitingForKernel waiting(state, timeout);
  SelfWait self_wait(*this, "finish");
  Waiter waiter(state.changes);
  while (!state.ended) {
    supervisor_.look();  // Sooner than its thread would.
    if (!(waited.elapsed() < timeout)) return std::nullopt;
    self_wait.check();
    waiter.pause();
  }

  // The audit's calls can block behind another thread's cudaFree, so we may go on without it.
  const Stopwatch auditing;
  while (!outcome_fixed_ && auditing.elapsed() < audit_patience) waiter.pause();
  const std::scoped_lock lock(outcome_mutex_);
  outcome_fixed_ = true;
  if (!outcome_) outcome_ = state.stats();
  state.rethrow();
  return outcome_;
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

}  // namespace hoststream::detail
