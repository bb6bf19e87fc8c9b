// What a channel does once its last record is delivered: `on_end`, the audit, and late pushes.
#include <stdexcept>

#include "channel/port.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

/// Runs `on_end`, waits for the blocking listeners, and then audits the rings. That makes later
/// pushes fail at once, and catches a producer that `close` was not told about.
void ChannelPort::conclude() {
  const auto abandoned = [&] { return lifecycle_.requested(Request::abandon); };
  sleep_until(lifecycle_.changes(), [&] {
    return abandoned() || (lifecycle_.reached(Phase::producers_done) && pollers_stopped());
  });
  subscribers_.call_on_end();
  sleep_until(lifecycle_.changes(), [&] {
    // After a cancel, a listener's running call is waited for by `finish`, but not by an ending.
    const bool forsaken = lifecycle_.cancelled() && core_.ending().has_begun();
    return abandoned() || forsaken || !listeners_.has_blocking();
  });
  if (abandoned()) return;
  lifecycle_.end();

  settle_storage();
  // After a cut-off, the kernels are known to be in any state.
  const bool expects_quiet = !core_.supervisor().is_cut_off();
  Audit found = expects_quiet ? audit() : Audit::unknown;
  const bool missing = delivery().awaited && lifecycle_.is_exact() && !lifecycle_.cancelled();
  if (expects_quiet && missing) found = Audit::busy;
  const bool unfinished =
      found == Audit::busy || (found == Audit::quiet && !lifecycle_.cancelled());
  if (unfinished && !core_.ending().excuses_unfinished_push()) {
    const std::logic_error error(
        message("a producer was still pushing when the channel ended. Pass every stream that runs "
                "one to close or finish (0 is the default stream), or join CPU producers first."));
    lifecycle_.fail(std::make_exception_ptr(error),
                    found == Audit::busy ? Lifecycle::inexact : Lifecycle::exact);
  }
  lifecycle_.freeze();
}

Audit ChannelPort::audit() {
  Audit found = Audit::unknown;
  refusals_counted_ = refusals();
  // Now that the channel has ended, a fault is that of some later work, and changes nothing.
  lifecycle_.guard([&] {
    if (!lifecycle_.is_exact() || core_.settings().pool->outlived_device()) return;
    found = storage_->audit(Lifecycle::audit_patience);
  });
  if (found != Audit::unknown && !lifecycle_.stats_with({}).cancelled) {
    for (Partition& partition : partitions_) partition.late = storage_->refused(partition.index);
  }
  auditing_ = false;
  return found;
}

/// A number that changes whenever a push is refused.
u64 ChannelPort::refusals() const {
  u64 sum = 0;
  for (const Partition& partition : partitions_) sum += wanted(partition.ring);
  return sum;
}

bool ChannelPort::count_late_pushes(bool may_start) {
  if (!lifecycle_.reached(Phase::ended) || lifecycle_.stats_with({}).cancelled ||
      core_.supervisor().is_cut_off()) {
    return true;
  }
  if (may_start && refusals() != refusals_counted_ && !auditing_.exchange(true)) {
    core_.crew().send("hoststream-late", [this] { audit(); });  // Its copies can block.
  }
  return !auditing_;
}

void ChannelPort::settle_storage() {
  for (const Partition& one : partitions_)
    storage_->set_read(one.index, one.first_hole.value_or(one.read));
}

std::vector<std::shared_ptr<ListenerThread>> ChannelPort::listener_threads() {
  const std::scoped_lock lock(setup_mutex_);
  std::vector<std::shared_ptr<ListenerThread>> found;
  for (const auto& weak : listener_threads_) {
    if (auto listener = weak.lock()) found.push_back(std::move(listener));
  }
  return found;
}

void ChannelPort::spare_listeners() {
  for (const auto& listener : listener_threads()) {
    if (listener->blocks()) listener->take_rest();
  }
}

void ChannelPort::shut_down() noexcept {
  if (!core_.shut_down()) return;
  // What the callbacks have captured dies now, and not with the last lease.
  std::unique_lock lock(setup_mutex_);
  const auto removed = subscribers_.remove_all();
  lock.unlock();
}

}  // namespace hoststream::detail
