#include "resident/slicer.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>
#include <stdexcept>
#include <thread>
#include <utility>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

using std::chrono::microseconds;

constexpr Seconds shortest_slice = microseconds(100);
constexpr Seconds longest_slice = std::chrono::seconds(1);
/// The GPU idles from a slice's end to the next launch, so the thread is awake around that end.
/// A virtual machine can wake it some 100 us late.
constexpr Seconds awake_before_end = microseconds(250);
constexpr Seconds awake_after_end = microseconds(500);
/// A kernel may return or fault at any time, so no nap is longer than this.
constexpr Seconds longest_nap = std::chrono::milliseconds(2);
/// How long the destructor waits without a sign of progress, besides two slices.
constexpr Seconds exit_patience = std::chrono::seconds(2);

}  // namespace

std::shared_ptr<Slicer> Slicer::start(std::shared_ptr<Core> core, Launch launch, Seconds slice) {
  require(slice >= shortest_slice && slice <= longest_slice, "slice", time_text(slice),
          time_text(shortest_slice), " to ", time_text(longest_slice));
  const auto self = std::make_shared<Slicer>(std::move(core), std::move(launch), slice);
  Port& channel = self->lifecycle_.owner();
  channel.open();
  self->core_->supervisor().admit_resident(slice);
  try {
    self->core_->call_as_own_thread([&] {
      self->replay_ =
          self->core_->device().record(anchor_of(channel.signals().handle), self->launch_);
    });
    self->core_->start_thread("hoststream-run", [self] { self->run(); });
  } catch (...) {
    self->lifecycle_.abort(std::current_exception());
    self->leave();
  }
  return self;
}

Slicer::Slicer(std::shared_ptr<Core> core, Launch launch, Seconds slice)
    : core_(std::move(core)),
      lifecycle_(core_->lifecycle()),
      slice_(slice),
      launch_(std::move(launch)) {}

void Slicer::run() noexcept {
  thread_ = this_thread_number();
  while (!lifecycle_.cancelled() && !lifecycle_.kernels_gone() && run_slice()) {
  }
  leave();
}

bool Slicer::run_slice() {
  Input input = Input::none;
  lifecycle_.for_each_port(
      [&](const auto& port) { input = std::max(input, port->prepare_slice()); });
  const bool last = input == Input::exhausted || lifecycle_.requested(Request::stop);
  if (last) lifecycle_.begin_last_slice();
  HostStatus& status = *lifecycle_.owner().signals().status;
  store<Scope::system>(status.slice_began, u64{0});
  store<Scope::system>(status.slice_ended, u64{0});

  if (core_->device().is_gpu()) {
    lifecycle_.guard([&] { replay_->start(), await_slice(last); });
  } else {
    lifecycle_.call_user([&] { replay_->start(); });
  }
  return !last && load<Scope::system>(status.slice_ended) != 0;
}

/// The next launch is not queued ahead of time. It might not be wanted, and it would make other
/// threads' calls wait for two slices.
void Slicer::await_slice(bool last) {
  const Stopwatch running;
  Doorbell& bell = lifecycle_.changes();
  for (std::uint32_t seen = bell.rings(); !replay_->done(); seen = bell.rings()) {
    if (lifecycle_.requested(Request::abandon)) {
      HostStatus& status = *lifecycle_.owner().signals().status;
      if (load<Scope::system>(status.slice_began) == 0)
        store<Scope::system>(status.slice_abandoned, u64{1});
      return;
    }
    const Seconds until_end = slice_ - running.elapsed();
    if (last || lifecycle_.requested(Request::stop) || until_end < -awake_after_end) {
      bell.sleep(seen, short_nap);
    } else if (until_end > awake_before_end) {
      bell.sleep(seen, std::min(until_end - awake_before_end, longest_nap));
    } else {
      std::this_thread::yield();
    }
  }
}

/// The graph goes first, because the application may destroy its context once the channel has
/// ended.
void Slicer::leave() noexcept {
  replay_.reset();
  core_->dismiss_resident();
}

std::optional<u64> Slicer::close_feeds() {
  std::optional<u64> unread;
  lifecycle_.for_each_port([&](const auto& port) {
    if (const auto left = port->close_input()) unread = unread.value_or(0) + *left;
  });
  return unread;
}

void Slicer::wind_down() noexcept {
  const bool has_feeds = lifecycle_.has_launches_to_come() && close_feeds().has_value();
  if (!has_feeds && lifecycle_.slicing() == Slicing::running) lifecycle_.request(Request::stop);
  if (thread_ == this_thread_number()) return;  // The launch function destroys its own Resident.
  await_last_launch();
  launch_ = nullptr;
}

void Slicer::await_last_launch() {
  Stopwatch waited;
  Waiter waiter(lifecycle_.changes());
  std::pair<std::optional<u64>, u64> progress;
  while (lifecycle_.has_launches_to_come() && waited.elapsed() < exit_patience + 2 * slice_) {
    const std::pair now(close_feeds(), u64{lifecycle_.stats().delivered});
    if (std::exchange(progress, now) != now) waited.restart();
    waiter.pause();
  }
  if (lifecycle_.has_launches_to_come() && !lifecycle_.cancelled()) {
    lifecycle_.abort(std::make_exception_ptr(std::logic_error(
        message("a Resident was destroyed, but its kernel did not leave, and no record moved for ",
                time_text(waited.elapsed()),
                ", so it was cancelled. Receive or finish before the Resident is destroyed."))));
  }
  // Only on the CPU backend can the user's function still be running.
  while (!core_->device().is_gpu() && lifecycle_.has_launches_to_come()) waiter.pause();
}

}  // namespace hoststream::detail
