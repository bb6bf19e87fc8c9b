#include "lifecycle/core.hpp"

#include <algorithm>
#include <hoststream/error.hpp>
#include <tuple>
#include <utility>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

enum class Duty : std::uint8_t { supervising, watching, probing };

/// Each device has monitors of its own for the duties that make CUDA calls.
Monitor& monitor_for(Duty duty, const Device* device = nullptr) {
  return per_process<Monitor>(std::tuple(duty, device, Placement::of_this_thread()));
}

}  // namespace

Settings::Settings(const char* given_name, Backend given_backend, std::optional<int> given_device,
                   Seconds timeout, std::function<void(const Stall&)> callback)
    : name(given_name),
      backend(checked_enum<Backend>("backend", static_cast<int>(given_backend))),
      device(given_device),
      stall_timeout(timeout),
      on_stall(std::move(callback)) {
  require(device.value_or(0) >= 0, "device", device.value_or(0), "0 or more");
  require(timeout.count() >= 0.001, "stall_timeout", time_text(timeout), "0.001 s or more");
  if (backend == Backend::cuda) device = find_cuda_device(device);
  pool = &Pool::of(backend == Backend::cuda ? device : std::nullopt);
}

Core::Core(Settings settings)
    : settings_(std::move(settings)),
      supervising_(monitor_for(Duty::supervising, &device())),
      watching_(monitor_for(Duty::watching)),
      probing_(monitor_for(Duty::probing, &device())),
      canary_(device().is_gpu() && Canary::wanted() ? &per_process<Canary>(&device()) : nullptr) {}

void Core::start(std::shared_ptr<Port> owner, const std::function<void()>& start_threads) {
  lifecycle_.add(std::move(owner));
  try {
    start_threads();
    const auto self = shared_from_this();
    supervising_.add("hoststream-sup", this, std::bind_front(&Core::supervise, self),
                     Supervisor::while_open);
    const auto probe = [self](Seconds /*fair_delay*/) {
      self->canary_->probe([&] { self->supervisor_.probe(); });
      return forever;  // Until the watchdog asks again.
    };
    if (canary_ != nullptr) probing_.add("hoststream-call", this, probe, forever);
    watching_.add("hoststream-dog", this, std::bind_front(&Core::watch, self),
                  watchdog_.interval());
    ending_.await_exit();
  } catch (...) {
    stop_work();
    throw;
  }
}

Seconds Core::supervise(Seconds fair_delay) {
  thread_local bool adopted = false;  // Each device has a thread of its own.
  if (!adopted) lifecycle_.guard([&] { device().adopt_thread(), adopted = true; });
  return supervisor_.step(fair_delay);
}

Seconds Core::watch(Seconds fair_delay) {
  const Seconds interval = watchdog_.interval(fair_delay);
  // Time for which the whole process was suspended does not count.
  const Seconds passed = std::min(since_watching_.elapsed(), 2 * interval);
  since_watching_.restart();
  lifecycle_.drop_spent_ports();
  if (lifecycle_.reached(Phase::ended)) return forever;
  if (reporting_) return interval;
  if (auto stall = watchdog_.step(passed, supervisor_.awaits_all_work())) {
    stall->cancel = [channel = WeakChannel(weak_from_this())] { channel.cancel(); };
    const auto tell_user = [this, found = *stall] { settings_.on_stall(found); };
    report(stall->message, settings_.on_stall ? std::function(tell_user) : nullptr);
  } else if (canary_ != nullptr && lifecycle_.reached(Phase::open) && !lifecycle_.kernels_gone()) {
    if (canary_->probe_is_due()) probing_.hurry(this);
    // This never goes to `on_stall`, which might cancel a run that is healthy.
    if (const auto text = canary_->find_blocked_call(settings_.stall_timeout)) report(*text);
  }
  return interval;
}

/// Calls the user's callback, or without one prints the text. Either may block, so each report gets
/// a thread.
void Core::report(const std::string& text, std::function<void()> callback) {
  reporting_ = true;
  crew_.send("hoststream-tell",
             [this, text, callback = std::move(callback), dog = this_thread_number()] {
               callback&& dog != this_thread_number() ? lifecycle_.call_user(callback) : say(text);
               reporting_ = false;
             });
}

void Core::close(const Streams& streams) {
  // A callback that waited for the whole device could be waiting for itself.
  const bool may_cover_all = lifecycle_.may_be_in_use() && !on_library_thread();
  lifecycle_.owner().open();
  supervisor_.close(streams, may_cover_all);
  hurry();
}

bool Core::shut_down() noexcept {
  ending_.wind_down();
  return stop_work();
}

bool Core::stop_work() noexcept {
  lifecycle_.request(Request::abandon);
  watching_.remove(this, forever);
  supervising_.remove(this, leaving_patience);
  probing_.remove(this, leaving_patience);
  const bool all_left = crew_.dismiss();
  lifecycle_.end();
  lifecycle_.freeze();
  return all_left;
}

bool WeakChannel::cancelled() const noexcept {
  const auto core = core_.lock();
  return core && core->lifecycle().cancelled();
}

void WeakChannel::cancel() const noexcept {
  const auto core = core_.lock();
  if (core && !core->in_forked_child()) core->lifecycle().request(Request::cancel);
}

void WeakChannel::precede_statics() const noexcept {
  if (const auto core = core_.lock()) core->ending().precede_statics();
}

void WeakChannel::fail(std::exception_ptr failure) const noexcept {
  const auto core = core_.lock();
  if (core && !core->lifecycle().reached(Phase::ended)) core->lifecycle().abort(std::move(failure));
}

}  // namespace hoststream::detail
