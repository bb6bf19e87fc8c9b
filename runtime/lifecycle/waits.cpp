#include "lifecycle/waits.hpp"

#include <stdexcept>
#include <utility>

#include "system/text.hpp"

namespace hoststream::detail {

Await::Await(std::shared_ptr<Core> core, const char* call, Seconds timeout)
    : core_(std::move(core)),
      lifecycle_(core_->lifecycle()),
      call_(call),
      waiting_(lifecycle_, timeout) {
  core_->crew().refuse_own_thread(call);
}

bool Await::resume(Seconds timeout) {
  if (core_->in_forked_child()) {
    throw std::logic_error(message(call_, " cannot go on in the child of a fork"));
  }
  core_->crew().refuse_own_thread(call_);
  const Stopwatch waited;
  Waiter waiter(lifecycle_.changes());
  for (Step made = step(); made != Step::done; made = step()) {
    if (made == Step::worked) {
      waiter.reset();
      continue;
    }
    refuse_to_wait_for_itself();
    if (!(waited.elapsed() < timeout)) return false;
    waiter.pause_for_caller();
  }
  lifecycle_.rethrow();
  return true;
}

void Await::refuse_to_wait_for_itself() {
  const std::optional<Backlog> backlog = lifecycle_.owner().backlog();
  if (!backlog || !needs_delivery()) return backlog_limit_.reset();
  if (!backlog_limit_) backlog_limit_.emplace(backlog->patience);
  // Between two slices, the thread may have worked some of it off.
  if (backlog_limit_->lasts(backlog->progress)) return;
  lifecycle_.rethrow();  // A fault matters more than the misuse.
  throw std::logic_error(message(call_, " cannot succeed: ", backlog->advice));
}

Finish::Finish(std::shared_ptr<Core> core, Seconds timeout, const Streams& streams)
    : Await(std::move(core), "finish", timeout) {
  core_->close(streams);
}

Step Finish::step() {
  core_->supervisor().step();  // Sooner than its own thread would.
  return lifecycle_.outcome() ? Step::done : Step::idle;
}

}  // namespace hoststream::detail
