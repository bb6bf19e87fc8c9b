#include "lifecycle/crew.hpp"

#include <stdexcept>

#include "lifecycle/core.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

thread_local const Crew* own_crew = nullptr;
/// The crew that waits for the user code which this thread runs, though it is not its thread.
thread_local const Crew* calling_crew = nullptr;

}  // namespace

bool Crew::start(const std::string& name, std::function<void()> body,
                 const std::vector<int>& cpus) {
  const std::scoped_lock lock(mutex_);
  if (core_.lifecycle().requested(Request::abandon)) {
    throw std::logic_error(message("the channel has been shut down"));
  }
  threads_.reserve(threads_.size() + 1);
  threads_.push_back(make_thread(name, std::move(body)));
  return cpus.empty() || restrict_to_cpus(threads_.back(), cpus);
}

void Crew::send(const std::string& name, const std::function<void()>& errand) {
  try {
    make_thread(name, errand).detach();
  } catch (const Error&) {
    call_as_member(errand);
  }
}

std::thread Crew::make_thread(const std::string& name, std::function<void()> body) {
  ++running_;
  try {
    return start_thread(name, [this, core = core_.shared_from_this(), run = std::move(body)] {
      own_crew = this;
      run();
      --running_;
      core->lifecycle().changes().ring();
    });
  } catch (...) {
    --running_;
    throw;
  }
}

bool Crew::dismiss() noexcept {
  std::unique_lock lock(mutex_);
  std::vector<std::thread> threads = std::exchange(threads_, {});
  lock.unlock();
  Lifecycle& lifecycle = core_.lifecycle();
  const int own = own_crew == this ? 1 : 0;  // A callback may destroy its own channel.
  const auto in_user_code = [&] { return lifecycle.running_user_code() > own; };
  TimeLimit limit(Core::leaving_patience);
  for (Waiter waiter(lifecycle.changes()); running_ > own; waiter.pause()) {
    if (!limit.lasts() && (process_is_ending() || !in_user_code())) break;
  }
  const bool all_left = running_ == 0;
  for (std::thread& thread : threads) all_left ? thread.join() : thread.detach();
  return all_left || (own == 0 && !in_user_code());
}

void Crew::call_as_member(const std::function<void()>& code) const {
  const auto restore = [before = calling_crew](const Crew* /*self*/) { calling_crew = before; };
  const std::unique_ptr<const Crew, decltype(restore)> scope(calling_crew = this, restore);
  code();
}

bool Crew::has_this_thread() const { return own_crew == this || calling_crew == this; }

void Crew::refuse_own_thread(const char* call) const {
  if (!has_this_thread()) return;
  throw std::logic_error(
      message(call, " was called from one of the channel's own callbacks, and ",
              "would wait for itself. Use request_stop, cancel or close there."));
}

}  // namespace hoststream::detail
