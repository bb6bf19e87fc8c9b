#include "lifecycle/core.hpp"

#include <algorithm>
#include <cstdio>
#include <hoststream/error.hpp>
#include <stdexcept>
#include <tuple>
#include <utility>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

/// A thread that takes longer than this to leave, outside user code, is stuck in a CUDA call.
constexpr Seconds exit_patience = std::chrono::milliseconds(200);

thread_local const Core* own_core = nullptr;
/// The core that waits for the user code which this thread runs, though it is not its thread.
thread_local const Core* calling_core = nullptr;

enum class Duty : std::uint8_t { supervising, watching, probing };

/// Each device has monitors of its own for the duties that make CUDA calls.
Monitor& monitor_for(Duty duty, const Device* device = nullptr) {
  return per_process<Monitor>(std::tuple(duty, device, Placement::of_this_thread()));
}

void print(const std::string& text) { std::fprintf(stderr, "%s\n", text.c_str()); }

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
  } catch (...) {
    shut_down();
    throw;
  }
}

bool Core::start_thread(const std::string& name, std::function<void()> body,
                        const std::vector<int>& cpus) {
  const std::scoped_lock lock(threads_mutex_);
  if (lifecycle_.requested(Request::abandon)) {
    throw std::logic_error(message("the channel has been shut down"));
  }
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(make_thread(name, std::move(body)));
  return cpus.empty() || restrict_to_cpus(threads_.back(), cpus);
}

std::thread Core::make_thread(const std::string& name, std::function<void()> body) {
  ++threads_running_;
  try {
    return detail::start_thread(name, [self = shared_from_this(), run = std::move(body)] {
      own_core = self.get();
      run();
      --self->threads_running_;
      self->lifecycle_.changes().ring();
    });
  } catch (...) {
    --threads_running_;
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
  if (auto stall = watchdog_.step(passed)) {
    stall->cancel = [channel = WeakChannel(weak_from_this())] { channel.cancel(); };
    const auto tell_user = [this, found = *stall] { settings_.on_stall(found); };
    report(stall->message, settings_.on_stall ? std::function(tell_user) : nullptr);
  } else if (canary_ != nullptr && lifecycle_.reached(Phase::open) && !lifecycle_.kernels_gone()) {
    look_for_blocked_calls();
  }
  return interval;
}

/// The report never goes to `on_stall`, which might cancel a run that is healthy.
void Core::look_for_blocked_calls() {
  if (canary_->probe_is_due()) probing_.hurry(this);
  if (const auto text = canary_->find_blocked_call(settings_.stall_timeout)) report(*text);
}

/// Calls the user's callback, or without one prints the text. Either may block, so each report gets
/// a thread.
void Core::report(const std::string& text, std::function<void()> callback) {
  if (reporter_.joinable()) reporter_.detach();
  reporting_ = true;
  try {
    reporter_ = make_thread("hoststream-tell", [this, text, callback = std::move(callback)] {
      callback ? lifecycle_.call_user(callback) : print(text);
      reporting_ = false;
    });
  } catch (const Error&) {
    print(text);  // The process has no thread to spare.
    reporting_ = false;
  }
}

void Core::close(const Streams& streams) {
  lifecycle_.owner().open();
  supervisor_.close(streams);
  supervising_.hurry(this);
}

void Core::dismiss_resident() {
  supervisor_.dismiss_resident();
  supervising_.hurry(this);
}

void Core::call_as_own_thread(const std::function<void()>& code) const {
  const auto restore = [before = calling_core](const Core* /*self*/) { calling_core = before; };
  const std::unique_ptr<const Core, decltype(restore)> scope(calling_core = this, restore);
  code();
}

void Core::refuse_own_thread(const char* call) const {
  if (own_core != this && calling_core != this) return;
  throw std::logic_error(
      message(call, " was called from one of the channel's own callbacks, and ",
              "would wait for itself. Use request_stop, cancel or close there."));
}

bool Core::shut_down() noexcept {
  lifecycle_.request(Request::abandon);
  watching_.remove(this, forever);
  supervising_.remove(this, exit_patience);
  probing_.remove(this, exit_patience);
  std::unique_lock lock(threads_mutex_);
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();

  const int own = own_core == this ? 1 : 0;  // A callback may destroy its own channel.
  const Stopwatch waited;
  Waiter waiter(lifecycle_.changes());
  while (threads_running_ > own &&
         (waited.elapsed() < exit_patience || lifecycle_.running_user_code() > own)) {
    waiter.pause();
  }
  const bool all_left = threads_running_ == 0;
  const auto let_go = [&](std::thread& thread) { all_left ? thread.join() : thread.detach(); };
  std::ranges::for_each(threads, let_go);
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
