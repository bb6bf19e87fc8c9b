#include "lifecycle/lifecycle.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>

#include "system/exit.hpp"
#include "system/process.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

void Lifecycle::add(std::shared_ptr<Port> port) {
  const std::scoped_lock lock(ports_mutex_);
  if (dynamic_cast<Input*>(port.get()) != nullptr) has_had_input_ = true;
  ports_.push_back(std::move(port));
  if (ports_.size() > 1) return;
  owner_ = &dynamic_cast<Owner&>(*ports_.front());
  signals_ = ports_.front()->signals();
}

void Lifecycle::drop_spent_ports() noexcept {
  const std::scoped_lock lock(ports_mutex_);
  const auto spent = [](const auto& port) { return static_cast<Input&>(*port).spent(); };
  if (!ports_.empty())
    ports_.erase(std::remove_if(ports_.begin() + 1, ports_.end(), spent), ports_.end());
}

void Lifecycle::for_each_input(const std::function<void(Input&)>& visit) const {
  for_each_port([&](const auto& port) {
    if (auto* const input = dynamic_cast<Input*>(port.get())) visit(*input);
  });
}

void Lifecycle::for_each_port(
    const std::function<void(const std::shared_ptr<Port>&)>& visit) const {
  const std::scoped_lock lock(ports_mutex_);
  for (const auto& port : ports_) visit(port);
}

void Lifecycle::enter(Phase phase) noexcept {
  {
    const std::scoped_lock lock(mutex_);
    if (faulted_) phase = std::max(phase, Phase::producers_done);
    if (phase == Phase::producers_done && !owner_->delivers()) phase = Phase::ended;
    if (reached(phase)) return;
    cancelled_at_end_ = cancelled();
    since_end_.restart();
    phase_ = phase;
  }
  if (phase == Phase::ended && !owner_->delivers()) freeze();
  announce();
}

void Lifecycle::end_production() {
  const std::scoped_lock lock(ports_mutex_);  // A port that is added later finds the requests.
  for (const auto& port : ports_) {
    if (auto* const input = dynamic_cast<Input*>(port.get())) input->on_producers_done();
  }
  tell_kernels(request_bits);  // Frees a kernel that came too late.
  enter(Phase::producers_done);
}

void Lifecycle::request(Request request) noexcept {
  for (Request before = request_; before < request;)
    request_.compare_exchange_weak(before, request);
  if (request != Request::stop) {
    tell_kernels(request_bits);
    announce();
  } else if (slicing_ == Slicing::running) {
    // This ends the slice at once. Whoever moves the slicing on then finds the request.
    store<Scope::system>(signals_.status->slice_length, u64{0});
    changes_.ring();
  } else {
    tell_kernels(stop_bit);
  }
}

void Lifecycle::begin_slices(Seconds length) noexcept {
  store<Scope::system>(signals_.status->slice_length, static_cast<u64>(length.count() * 1e9));
  tell_kernels(sliced_bit);
  slicing_ = Slicing::running;
}

void Lifecycle::begin_last_slice() noexcept {
  slicing_ = Slicing::last_slice;
  tell_kernels(last_slice_bit | (requested(Request::stop) ? stop_bit : 0));
}

void Lifecycle::end_slices() noexcept {
  slicing_ = Slicing::over;
  changes_.ring();
}

void Lifecycle::tell_kernels(u64 requests) const noexcept {
  fetch_or<Scope::system, Order::release>(signals_.status->requests, requests);
}

void Lifecycle::announce() noexcept {
  owner_->wake();
  changes_.ring();
}

bool Lifecycle::fail(std::exception_ptr failure, Counts counts) noexcept {
  const std::scoped_lock lock(mutex_);
  if (outcome_) return false;
  if (!failure_) failure_ = std::move(failure);
  if (counts == inexact) counts_ = inexact;
  return true;
}

bool Lifecycle::abort(std::exception_ptr failure, Counts counts) noexcept {
  const bool in_time = fail(std::move(failure), counts);
  if (!cancelled()) request(Request::cancel);
  return in_time;
}

void Lifecycle::fault(std::exception_ptr failure) noexcept {
  if (reached(Phase::ended)) return;  // Every record had been counted, so the outcome stands.
  fail(std::move(failure), inexact);
  tell_kernels(request_bits);
  std::unique_lock lock(mutex_);
  faulted_ = true;
  // During the set-up, users may still be subscribing. Then `open` sees the fault, and moves on.
  if (!reached(Phase::open)) return;
  lock.unlock();
  enter(Phase::producers_done);
}

void Lifecycle::rethrow() const {
  const std::scoped_lock lock(mutex_);
  failure_heard_ = failure_ != nullptr;
  if (failure_) std::rethrow_exception(failure_);
}

std::exception_ptr Lifecycle::take_unheard_failure() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(failure_heard_, failure_ != nullptr) ? nullptr : failure_;
}

void Lifecycle::freeze() noexcept {
  const std::scoped_lock lock(mutex_);
  if (!outcome_) outcome_ = with_flags(owner_->counts());
  changes_.ring();
}

std::optional<Stats> Lifecycle::outcome() noexcept {
  if (!reached(Phase::ended)) return std::nullopt;
  if (since_end_.elapsed() >= audit_patience) freeze();
  const std::scoped_lock lock(mutex_);
  return outcome_;
}

Stats Lifecycle::stats_with(const Stats& counts) const noexcept {
  const std::scoped_lock lock(mutex_);
  return with_flags(counts);
}

Stats Lifecycle::with_flags(Stats counts) const noexcept {
  counts.exact = is_exact();
  counts.cancelled = reached(Phase::ended) ? cancelled_at_end_ : cancelled();
  counts.failed = failure_ != nullptr;
  return counts;
}

void Lifecycle::call_user(const std::function<void()>& code) noexcept {
  const Counted running(user_calls_);  // Either the destructor sees this, or we see its request.
  try {
    if (!requested(Request::abandon)) code();
  } catch (...) {
    if (abort(std::current_exception())) return;
    say(message("on_stall threw after the outcome was final, and is ignored: ",
                text_of(std::current_exception())));
  }
}

WaitingForKernel::WaitingForKernel(Lifecycle& lifecycle, Seconds timeout)
    : waiting_(timeout >= forever ? &lifecycle.waiting_thread_ : nullptr) {
  if (waiting_ != nullptr) *waiting_ = this_thread_number();
}

WaitingForKernel::~WaitingForKernel() {
  u64 self = this_thread_number();
  if (waiting_ != nullptr) waiting_->compare_exchange_strong(self, 0);
}

}  // namespace hoststream::detail
