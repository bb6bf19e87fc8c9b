#include "lifecycle/core.hpp"

#include <algorithm>
#include <cstdio>
#include <hoststream/error.hpp>
#include <stdexcept>
#include <utility>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

/// A thread that takes longer than this to leave, outside user code, is stuck in a CUDA call.
constexpr Seconds exit_patience = std::chrono::milliseconds(200);

thread_local const Core* own_core = nullptr;

/// The monitor for the supervisors of a device; with none, the one for all watchdogs.
Monitor& monitor_of(const Device* device) {
  return per_process<Monitor>(std::pair(device, Placement::of_this_thread()));
}

void print(const Stall& stall) { std::fprintf(stderr, "%s\n", stall.message.c_str()); }

}  // namespace

Settings::Settings(Backend given_backend, std::optional<int> given_device, Seconds timeout,
                   std::function<void(const Stall&)> callback)
    : backend(checked_enum<Backend>("backend", static_cast<int>(given_backend))),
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
      supervising_(monitor_of(&device())),
      watching_(monitor_of(nullptr)) {}

void Core::start(std::shared_ptr<Port> owner, const std::function<void()>& start_threads) {
  lifecycle_.add(std::move(owner));
  try {
    start_threads();
    const auto self = shared_from_this();
    supervising_.add("hoststream-sup", this, std::bind_front(&Core::supervise, self),
                     Supervisor::while_open);
    watching_.add("hoststream-dog", this, std::bind_front(&Core::watch, self),
                  watchdog_.interval());
  } catch (...) {
    shut_down();
    throw;
  }
}

std::thread& Core::start_thread(const std::string& name, std::function<void()> body) {
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(detail::start_thread(name, [self = shared_from_this(), run = std::move(body)] {
    own_core = self.get();
    run();
    ++self->threads_left_;
    self->lifecycle_.changes().ring();
  }));
  ++threads_started_;
  return threads_.back();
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
  if (auto stall = watchdog_.step(passed)) report(std::move(*stall));
  return interval;
}

/// `on_stall` may block, and so may stderr, so each report gets a thread.
void Core::report(Stall stall) {
  stall.cancel = [channel = WeakChannel(weak_from_this())] { channel.cancel(); };
  if (reporter_.joinable()) reporter_.detach();
  reporting_ = true;
  try {
    reporter_ = std::move(start_thread("hoststream-tell", [this, stall] {
      if (settings_.on_stall) {
        lifecycle_.call_user([&] { settings_.on_stall(stall); });
      } else {
        print(stall);
      }
      reporting_ = false;
    }));
    threads_.pop_back();
  } catch (const Error&) {
    print(stall);  // The process has no thread to spare.
    reporting_ = false;
  }
}

void Core::close(const Streams& streams) {
  lifecycle_.owner().open();
  supervisor_.close(streams);
  supervising_.hurry(this);
}

void Core::refuse_own_thread(const char* call) const {
  if (own_core != this) return;
  throw std::logic_error(
      message(call, " was called from one of the channel's own callbacks, and ",
              "would wait for itself. Use request_stop, cancel or close there."));
}

bool Core::shut_down() noexcept {
  lifecycle_.request(Request::abandon);
  watching_.remove(this, forever);
  supervising_.remove(this, exit_patience);

  const int own = own_core == this ? 1 : 0;  // A callback may destroy its own channel.
  const auto running = [&] { return threads_started_ - threads_left_; };
  const Stopwatch waited;
  Waiter waiter(lifecycle_.changes());
  while (running() > own &&
         (waited.elapsed() < exit_patience || lifecycle_.running_user_code() > own)) {
    waiter.pause();
  }
  const bool all_left = running() == 0;
  const auto let_go = [&](std::thread& thread) { all_left ? thread.join() : thread.detach(); };
  std::ranges::for_each(std::exchange(threads_, {}), let_go);
  if (reporter_.joinable()) let_go(reporter_);
  lifecycle_.end();
  lifecycle_.freeze();
  return own == 0;
}

bool WeakChannel::cancelled() const noexcept {
  const auto core = core_.lock();
  return core && core->lifecycle().cancelled();
}

void WeakChannel::cancel() const noexcept {
  const auto core = core_.lock();
  if (core && !core->in_forked_child()) core->lifecycle().request(Request::cancel);
}

void WeakChannel::fail(std::exception_ptr failure) const noexcept {
  const auto core = core_.lock();
  if (core && !core->lifecycle().reached(Phase::ended)) core->lifecycle().abort(std::move(failure));
}

}  // namespace hoststream::detail
