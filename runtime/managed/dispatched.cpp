#include "managed/dispatched.hpp"

#include "channel/port.hpp"
#include "lifecycle/waits.hpp"

namespace hoststream::detail {
namespace {

class UntilRun final : public Await {
 public:
  UntilRun(ChannelPort& port, const char* call, Seconds timeout, std::function<bool()> has_run)
      : Await(port.core().shared_from_this(), call, timeout),
        port_(port),
        has_run_(std::move(has_run)) {}

 private:
  Step step() override { return lifecycle_.cancelled() || has_run_() ? Step::done : Step::idle; }
  bool needs_delivery() override { return producer_blocked(port_.partition(0).ring); }

  ChannelPort& port_;
  std::function<bool()> has_run_;
};

}  // namespace

bool Dispatched::may_be_any(Core& core) const {
  // A callback could be waiting for itself.
  return mark_ != nullptr && !core.in_forked_child() && !core.crew().has_this_thread() &&
         !core.lifecycle().reached(Phase::closed) && !core.lifecycle().cancelled();
}

bool Dispatched::await(const RawChannel& channel, const char* call, Seconds timeout,
                       const std::function<bool()>& stops_waiting) const {
  if (mark_ == nullptr) return true;
  ChannelPort& port = Access::port(channel);
  if (!may_be_any(port.core())) return true;
  const auto has_run = mark_.load()();
  const auto is_over = [&] { return has_run() || (stops_waiting && stops_waiting()); };
  return UntilRun(port, call, timeout, is_over).resume(timeout);
}

bool Dispatched::await_unless_unread(const RawChannel& channel) const {
  if (mark_ == nullptr) return true;
  ChannelPort& port = Access::port(channel);
  if (!may_be_any(port.core())) return true;
  const auto has_run = mark_.load()();
  Lifecycle& lifecycle = port.core().lifecycle();
  for (Waiter waiter(lifecycle.changes()); may_be_any(port.core()) && !has_run();
       waiter.pause_for_caller()) {
    if (!on_library_thread() && producer_blocked(port.partition(0).ring) && port.backlog())
      return false;
  }
  return true;
}

void Dispatched::await_briefly(Core& core) const noexcept {
  Lifecycle& lifecycle = core.lifecycle();
  try {
    if (!may_be_any(core) || core.ending().discards()) return;
    const auto has_run = mark_.load()();
    TimeLimit limit(core.ending().patience());
    for (Waiter waiter(lifecycle.changes()); !lifecycle.cancelled() && !has_run(); waiter.pause()) {
      if (core.ending().discards()) return;
      if (core.ending().awaits_consumer()) limit.renew();
      if (limit.lasts(lifecycle.stats().delivered)) continue;
      return core.ending().tell(
          "has stopped waiting for dispatched work, since stall_timeout has passed. What that "
          "sends from now on is lost. Call finish to wait for it, or cancel.");
    }
  } catch (...) {
    lifecycle.fail(std::current_exception());
  }
}

}  // namespace hoststream::detail
