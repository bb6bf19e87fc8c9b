#include "resident/slicer.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>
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

}  // namespace

std::shared_ptr<Slicer> Slicer::start(std::shared_ptr<Core> core, Launch launch, Seconds slice) {
  require(slice >= shortest_slice && slice <= longest_slice, "slice", time_text(slice),
          time_text(shortest_slice), " to ", time_text(longest_slice));
  const auto self = std::make_shared<Slicer>(std::move(core), std::move(launch), slice);
  self->lifecycle_.owner().open();
  self->core_->supervisor().admit_resident(slice);
  try {
    self->core_->crew().call_as_member([&] {
      self->replay_ =
          self->core_->device().record(anchor_of(self->lifecycle_.signals().handle), self->launch_);
    });
    self->core_->crew().start("hoststream-run", [self] { self->run(); });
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
  std::optional<bool> all_read;
  lifecycle_.for_each_input(
      [&](Input& input) { all_read = input.prepare_slice() && all_read != false; });
  const bool last = all_read == true || lifecycle_.requested(Request::stop);
  if (last) lifecycle_.begin_last_slice();
  HostStatus& status = *lifecycle_.signals().status;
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
      HostStatus& status = *lifecycle_.signals().status;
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
  core_->supervisor().dismiss_resident();
  core_->hurry();
}

void Slicer::wind_down() noexcept {
  core_->ending().wind_down_slices();
  if (thread_ == this_thread_number()) return;  // The launch function destroys its own Resident.
  // Only on the CPU backend can the user's function still be running.
  for (Waiter waiter(lifecycle_.changes());
       !core_->device().is_gpu() && lifecycle_.has_launches_to_come(); waiter.pause()) {
    if (process_is_ending() || core_->crew().has_this_thread()) return;
  }
  launch_ = nullptr;
}

}  // namespace hoststream::detail
