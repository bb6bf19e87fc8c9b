// How a user's thread waits for a channel: drain, close and finish.
#include <algorithm>
#include <stdexcept>
#include <utility>

#include "channel/core.hpp"
#include "ring/commits.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// The time that a thread which has received before gets, to hand that job to another.
constexpr Seconds handover_patience = std::chrono::milliseconds(250);
/// The most that is added to it while no thread has received at all.
constexpr Seconds start_patience = std::chrono::seconds(3);

}  // namespace

class Core::SelfWait {
 public:
  SelfWait(Core& core, const char* call) : core_(core), call_(call) {}

  void check() {
    if (!core_.leases_) return;
    bool pending = false;
    u64 delivered = 0;
    for (u32 p = 0; p < core_.state.partitions(); ++p) {
      const Progress& progress = core_.state.progress[p];
      pending |=
          progress.has_undelivered() || progress.held_up || producer_blocked(core_.state.ring(p));
      delivered += progress.delivered;
    }
    // Between the slices of a wait, its own thread may have received.
    const bool moved = std::exchange(delivered_, delivered) != delivered;
    const auto receivers = core_.leases_->receivers();
    if (!pending || moved || core_.state.cancelled || receivers == Leases::Receivers::others) {
      waited_.restart();
      return;
    }
    // If nobody has received yet, a thread may still be about to; `on_stall` has its say first.
    const bool nobody = receivers == Leases::Receivers::nobody;
    const Seconds extra =
        nobody ? std::min(core_.state.options.stall_timeout, start_patience) : Seconds(0);
    if (waited_.elapsed() - extra * 1.25 < handover_patience) return;
    core_.state.rethrow();  // A fault matters more than the misuse.
    throw std::logic_error(message(
        call_, " cannot succeed: records are waiting, the channel has no subscriber, and no ",
        "other thread has called receive. Call close, receive until the end, and then finish; ",
        "or cancel, to discard them."));
  }

 private:
  Core& core_;
  const char* call_;
  u64 delivered_ = 0;
  Stopwatch waited_;
};

class Core::Draining {
 public:
  Draining(Core& core, const Streams& streams)
      : core_(core), state_(core.state), self_wait_(core, "drain") {
    core.choose_consumer();
    state_.device.check_launches();
    work_ = core.supervisor_.mark(streams);
  }

  bool wait_for(Seconds timeout) {
    const Stopwatch waited;
    Waiter waiter(state_.changes);
    if (!work_done_) {
      if (!await(waiter, waited, timeout, [&] { return core_.supervisor_.reached(work_); })) {
        return false;
      }
      note_last_commits();
      waiter.reset();
    }
    if (!await(waiter, waited, timeout, [&] { return all_handled(); })) return false;
    state_.rethrow();
    return true;
  }

 private:
  /// How far a partition's poller had come when it had read the work's last commit.
  struct Goal {
    u32 read;
    u64 taken;
  };

  template <class Condition>
  bool await(Waiter& waiter, const Stopwatch& waited, Seconds timeout, Condition condition) {
    for (; !condition(); waiter.pause()) {
      self_wait_.check();
      if (!(waited.elapsed() < timeout)) return false;
    }
    return true;
  }

  /// All of the work's commits are visible now, though another kernel's holes may lie before them.
  void note_last_commits() {
    work_done_ = true;
    for (u32 p = 0; p < state_.partitions(); ++p) {
      last_[p] = last_committed(state_.ring(p), state_.progress[p].read);
    }
    if (std::ranges::any_of(last_, &std::optional<u32>::has_value)) state_.changes.ring();
  }

  bool all_handled() {
    for (; partition_ < state_.partitions(); ++partition_, goal_.reset()) {
      if (!handled(state_.progress[partition_], last_[partition_])) return false;
    }
    return state_.exact || state_.pollers_stopped();
  }

  bool handled(const Progress& progress, std::optional<u32> last) {
    if (progress.stopped()) return true;
    if (!goal_) {
      const u32 read = ticket(progress.read);
      if (last && not_after(read, *last)) return false;
      goal_ = Goal{read, progress.taken};
    }
    // With callbacks, the room is back too, so that the next step drops nothing that would fit.
    return core_.leases_ ? progress.delivered >= goal_->taken
                         : not_after(goal_->read, ticket(progress.released));
  }

  Core& core_;
  State& state_;
  Counted no_lingering_{state_.draining};
  SelfWait self_wait_;
  Supervisor::Markers work_;
  bool work_done_ = false;
  std::array<std::optional<u32>, max_partitions> last_;
  u32 partition_ = 0;  // Those before it are handled.
  std::optional<Goal> goal_;
};

class Core::Finishing {
 public:
  Finishing(Core& core, const Streams& streams) : core_(core), self_wait_(core, "finish") {
    core.close(streams);
  }

  bool wait_for(Seconds timeout) {
    const Stopwatch waited;
    Waiter waiter(core_.state.changes);
    while (!core_.state.ended) {
      core_.supervisor_.look();  // Sooner than its thread would.
      if (!(waited.elapsed() < timeout)) return false;
      self_wait_.check();
      waiter.pause();
    }

    // The audit's calls can block behind another thread's cudaFree, so we may go on without it.
    const Stopwatch auditing;
    while (!core_.outcome_fixed_ && auditing.elapsed() < audit_patience) waiter.pause();
    const std::scoped_lock lock(core_.outcome_mutex_);
    core_.outcome_fixed_ = true;
    if (!core_.outcome_) core_.outcome_ = core_.state.stats();
    core_.state.rethrow();
    return true;
  }

 private:
  Core& core_;
  SelfWait self_wait_;
};

bool Core::drain_for(Seconds timeout, const Streams& streams) {
  refuse_own_thread("drain");
  const WaitingForKernel waiting(state, timeout);
  return Draining(*this, streams).wait_for(timeout);
}

void Core::close(const Streams& streams) {
  choose_consumer();
  supervisor_.close(streams);
}

std::optional<Stats> Core::finish_for(Seconds timeout, const Streams& streams) {
  refuse_own_thread("finish");
  const WaitingForKernel waiting(state, timeout);
  if (!Finishing(*this, streams).wait_for(timeout)) return std::nullopt;
  return outcome_;  // It is set once, and we have seen that under the lock.
}

template <class Call>
RawWait Core::begin(const char* name, const Streams& streams) {
  struct Sliced {
    Sliced(Core& of, const Streams& work)
        : core(of.shared_from_this()), waiting(of.state, forever), call(of, work) {}
    std::shared_ptr<Core> core;
    WaitingForKernel waiting;
    Call call;
  };
  refuse_own_thread(name);
  return [name, sliced = std::make_shared<Sliced>(*this, streams)](Seconds timeout) {
    if (sliced->core->in_forked_child()) {
      throw std::logic_error(message(name, " cannot go on in the child of a fork"));
    }
    sliced->core->refuse_own_thread(name);
    return sliced->call.wait_for(timeout);
  };
}

RawWait Core::begin_drain(const Streams& streams) { return begin<Draining>("drain", streams); }
RawWait Core::begin_finish(const Streams& streams) { return begin<Finishing>("finish", streams); }

}  // namespace hoststream::detail
