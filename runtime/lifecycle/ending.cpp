#include "lifecycle/ending.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>
#include <stdexcept>

#include "lifecycle/core.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

/// A running kernel shows within this time that it has seen a stop.
constexpr Seconds sign_of_life = std::chrono::microseconds(250);

/// The work on one device for which an ending has waited in vain. Later work on those streams
/// cannot end before it does, so other endings need not wait as well.
class StuckWork {
 public:
  void add(const Supervisor::Markers& markers) {
    const std::scoped_lock lock(mutex_);
    for (const auto& [name, marker] : markers) markers_[name] = marker;
  }
  bool holds_up(Supervisor& supervisor) {
    const Supervisor::Markers awaited = supervisor.awaited();
    const std::scoped_lock lock(mutex_);
    const auto is_stuck = [&](const auto& work) { return markers_.contains(work.first); };
    return !awaited.empty() && !markers_.empty() && !supervisor.reached(markers_) &&
           std::ranges::all_of(awaited, is_stuck);
  }

 private:
  std::mutex mutex_;
  Supervisor::Markers markers_;
};

bool has_seen_stop(const Lifecycle& lifecycle) {
  return load<Scope::system>(lifecycle.signals().status->stop_seen) != 0;
}

}  // namespace

Seconds Ending::patience() const {
  const Seconds timeout = core_.settings().stall_timeout;
  return timeout < forever ? timeout : Options{}.stall_timeout;  // That only turns reports off.
}

void Ending::await_exit() {
  const auto work = [weak = core_.weak_from_this()](ExitDuty::Pass pass) {
    const auto core = weak.lock();
    if (!core || core->lifecycle().requested(Request::abandon)) return;
    core->ending().has_begun_ = true;
    if (pass == ExitDuty::stop) core->ending().ask_to_leave();
    if (pass != ExitDuty::deliver) return;
    core->ending().wind_down();
    // One that has ended stays, so that it can count what a static object's destructor pushes.
    if (!core->lifecycle().outcome()) core->shut_down();
  };
  at_exit_.emplace(work);
}

void Ending::foresee_exit() noexcept {
  if (at_exit_) at_exit_->foresee();
}

void Ending::precede_statics() noexcept {
  if (at_exit_) at_exit_->hurry();
}

void Ending::ask_to_leave() {
  Lifecycle& lifecycle = core_.lifecycle();
  const bool sliced = lifecycle.slicing() != Slicing::none;
  // A kernel may still be at work on the last records of a feed that is gone.
  bool has_input = lifecycle.has_had_input() && !sliced;
  lifecycle.for_each_input([&](Input& input) { input.close(), has_input = true; });
  const bool has_end =
      sliced ? lifecycle.slicing() != Slicing::running : lifecycle.reached(Phase::closed);
  if (has_input || has_end || lifecycle.requested(Request::stop)) return;
  stop_is_ours_ = true;
  lifecycle.request(Request::stop);
}

bool Ending::discards() const {
  if (has_loop()) return false;  // This comes first, since a loop that runs out ends after `over`.
  const Delivery now = core_.lifecycle().owner().delivery();
  return now.pulled && !now.over;
}

bool Ending::has_loop() const {
  const std::scoped_lock lock(loops_mutex_);
  return !std::ranges::all_of(loops_, &std::weak_ptr<void>::expired);
}

void Ending::serve(Loops loops) {
  const std::scoped_lock lock(loops_mutex_);
  loops_ = std::move(loops);
  serves_loops_ = !loops_.empty();
}

bool Ending::awaits_loop() const {
  Lifecycle& lifecycle = core_.lifecycle();
  if (!has_loop() || lifecycle.cancelled()) return false;
  const Delivery now = lifecycle.owner().delivery();
  return now.pending || now.over;  // It may be at work on its last batch.
}

bool Ending::awaits_consumer() const {
  return !process_is_ending() && (core_.lifecycle().running_user_code() != 0 || awaits_loop());
}

bool Ending::releases_block(TimeLimit& limit) {
  if (!awaits_loop()) return limit.renew(), false;
  if (limit.lasts(core_.lifecycle().owner().delivery().activity)) return false;
  say(message(core_.settings().name,
              " outlives its block, since another thread's loop has stood still for 5 s. That loop "
              "still gets all records. Call cancel first if it needs no more."));
  goes_on_insisting_ = insists_.load();
  relent();
  return true;
}

void Ending::cancel_if_pulled() {
  if (!discards() || core_.lifecycle().cancelled()) return;
  if (serves_loops_) core_.lifecycle().owner().spare_listeners();
  cancel_is_ours_ = true;
  core_.lifecycle().request(Request::cancel);
}

void Ending::insist() {
  if (!discards() && !core_.lifecycle().cancelled()) {
    ask_to_leave();
    // Host threads cannot be waited for, so there the wind-down closes once the feeds are read.
    if (core_.device().is_gpu()) core_.close({});
  }
  insists_ = true;
}

void Ending::wind_down() noexcept {
  Lifecycle& lifecycle = core_.lifecycle();
  if (lifecycle.requested(Request::abandon)) return;
  has_begun_ = true;
  lifecycle.changes().ring();
  try {
    cancel_if_pulled();
    if (core_.crew().has_this_thread()) {
      if (!lifecycle.cancelled() && !lifecycle.owner().delivery().over)
        tell(
            "ended in one of its own callbacks, so its remaining records are lost. Call cancel if "
            "you mean that.");
    } else if (!has_waited_ && (!lifecycle.cancelled() || !process_is_ending())) {
      ask_to_leave();
      await_kernels();
      core_.supervisor().cut_off();
      await_delivery();
      has_waited_ = true;
    }
  } catch (...) {
    lifecycle.abort(std::current_exception());
  }
  tell_of_losses();
}

void Ending::tell_of_losses() noexcept {
  Lifecycle& lifecycle = core_.lifecycle();
  tell_of_stop();
  tell_of_receive();
  count_late_pushes();
  const Stats stats = lifecycle.stats();
  if (stats.discarded != 0 && !stats.cancelled && !stats.failed) {
    tell("had ended when " + std::to_string(stats.discarded) +
         " more records came, so they were discarded. Call close or finish after the last "
         "launch, with every stream that pushes.");
  }
  if (const auto failure = insists_ ? nullptr : lifecycle.take_unheard_failure()) {
    say(message(core_.settings().name,
                " has failed, and no call has thrown that: ", text_of(failure)));
  }
}

void Ending::await_kernels() {
  Lifecycle& lifecycle = core_.lifecycle();
  Supervisor& supervisor = core_.supervisor();
  const bool may_be_in_use = lifecycle.may_be_in_use();
  lifecycle.owner().open();
  if (!may_be_in_use || lifecycle.kernels_gone()) return;

  auto& stuck = per_process<StuckWork>(&core_.device());
  const u64 activity_before = lifecycle.owner().delivery().activity;
  const Stopwatch waited;
  TimeLimit limit(patience());
  bool closing = lifecycle.reached(Phase::closed);
  for (Waiter waiter(lifecycle.changes()); !lifecycle.cancelled() && !stands_unwanted();
       waiter.pause()) {
    const Delivery now = lifecycle.owner().delivery();
    const u64 input = awaited_input();
    if (!closing && !now.awaited && input == 0) {
      closing = true;
      start_closing();
    }
    supervisor.step();
    if (lifecycle.kernels_gone()) return;
    const bool insists = insists_ || goes_on_insisting_;
    if (insists && (closing || lifecycle.has_launches_to_come()) && !process_is_ending()) continue;
    const bool quiet = now.activity == activity_before && !has_seen_stop(lifecycle);
    if (quiet && waited.elapsed() > sign_of_life && stuck.holds_up(supervisor)) return;
    if (now.awaited && awaits_consumer()) limit.renew();
    if (limit.lasts(now.arrivals - input)) continue;
    if (input != 0) return;  // The feed fails, and says how much was left.
    stuck.add(supervisor.awaited());
    return tell(
        "has stopped waiting for its kernels, since stall_timeout has passed. What they push "
        "from now on is lost, as it is for all that end behind the same work. Call finish(stream) "
        "to wait for them, or cancel.");
  }
}

void Ending::start_closing() {
  close_is_ours_ = true;
  if (!core_.device().is_gpu()) return void(core_.supervisor().close_unasked());
  // Recording an event can block behind another thread's cudaFree.
  core_.crew().send("hoststream-end", [this] {
    if (core_.settings().pool->outlived_device()) return core_.supervisor().cut_off();
    if (core_.supervisor().close_unasked()) return;
    tell(
        "ended during a graph capture, so it could not wait for the default stream. Call finish or "
        "cancel before the capture.");
  });
}

void Ending::await_delivery() {
  Lifecycle& lifecycle = core_.lifecycle();
  TimeLimit limit(delivery_patience);
  for (Waiter waiter(lifecycle.changes()); !lifecycle.outcome() || awaits_loop(); waiter.pause()) {
    stands_unwanted();
    if (awaits_consumer()) limit.renew();
    if (limit.lasts(lifecycle.owner().delivery().activity)) continue;
    if (!lifecycle.cancelled() && !lifecycle.outcome())
      tell("has ended with records that a callback, a loop, a file or a copy did not take");
    return;
  }
}

/// Cancels a channel whose records wait although nobody has ever asked for any, or whose last loop
/// has been left.
bool Ending::stands_unwanted() {
  Lifecycle& lifecycle = core_.lifecycle();
  if (serves_loops_) cancel_if_pulled();
  if (has_loop() || !lifecycle.owner().backlog()) return false;
  const char* const loss =
      "has ended with records that nobody has tried to read. Subscribe before the first writer() "
      "or send, receive them, or call cancel.";
  const std::logic_error error(message(core_.settings().name, " ", loss));
  insists_ ? void(lifecycle.fail(std::make_exception_ptr(error))) : tell(loss);
  lifecycle.request(Request::cancel);
  return true;
}

void Ending::wind_down_slices() noexcept {
  Lifecycle& lifecycle = core_.lifecycle();
  const Seconds slice =
      std::chrono::nanoseconds(load<Scope::system>(lifecycle.signals().status->slice_length));
  if (!lifecycle.has_launches_to_come()) return;
  ask_to_leave();
  if (core_.crew().has_this_thread()) return;  // A callback destroys the Resident.
  const Seconds patience = std::max(this->patience(), Options{}.stall_timeout) + 2 * slice;
  TimeLimit limit(patience);
  // Deliveries may be the last records, or those of a kernel that will never leave.
  TimeLimit limit_for_deliveries(15 * patience);
  for (Waiter waiter(lifecycle.changes()); lifecycle.has_launches_to_come(); waiter.pause()) {
    const u64 input = awaited_input();
    if (!limit.lasts(lifecycle.stats().delivered - input) || !limit_for_deliveries.lasts(input))
      break;
  }
  if (!lifecycle.has_launches_to_come()) return tell_of_stop();
  if (lifecycle.cancelled()) return;
  lifecycle.abort(std::make_exception_ptr(std::logic_error(
      message("a Resident was destroyed, but its kernel did not leave, so it was cancelled. Let it "
              "ask for a stop, and receive or finish before the Resident is destroyed."))));
}

void Ending::count_late_pushes() noexcept {
  Owner& owner = core_.lifecycle().owner();
  TimeLimit limit(Lifecycle::audit_patience);
  for (bool starts : {false, true}) {  // A count that is under way may be too early.
    for (Waiter waiter; !owner.count_late_pushes(std::exchange(starts, false)); waiter.pause()) {
      if (!limit.lasts()) return;
    }
  }
}

bool Ending::excuses_unfinished_push() {
  if (close_is_ours_)
    tell(
        "has ended while a producer was still pushing. Call finish first, with that kernel's "
        "stream or after joining that thread.");
  return close_is_ours_;
}

u64 Ending::awaited_input() const {
  u64 records = 0;
  if (core_.lifecycle().requested(Request::stop)) return records;
  core_.lifecycle().for_each_input([&](const Input& input) { records += input.awaited(); });
  return records;
}

void Ending::tell_of_stop() {
  if (!has_seen_stop(core_.lifecycle()) || core_.lifecycle().stats_with({}).cancelled ||
      !stop_is_ours_.exchange(false))
    return;
  tell(
      "was not finished, so its ending has stopped its kernel, and a job may have been cut short. "
      "Call finish to wait for the kernel, or request_stop if you mean to stop it.");
}

void Ending::note_receive_at_end() {
  received_at_end_ = true;
  tell_of_receive();
}

void Ending::tell_of_receive() {
  if (!cancel_is_ours_ || !received_at_end_ || core_.lifecycle().stats().discarded == 0) return;
  tell(
      "has discarded records at its end, although somebody went on receiving. Call close and wait "
      "for that thread or task first, or call cancel.");
}

/// One line says enough.
void Ending::tell(const std::string& loss) {
  if (!told_.exchange(true)) say(message(core_.settings().name, " ", loss));
}

}  // namespace hoststream::detail
