#include "channel/drain.hpp"

#include "system/text.hpp"

namespace hoststream::detail {

Drain::Drain(ChannelPort& channel, Seconds timeout, const Streams& streams)
    : Await(channel.core().shared_from_this(), "drain", timeout), channel_(channel) {
  channel.open();
  try {
    core_->device().check_launches();
  } catch (const Error&) {
    // After a fault, what was pushed is delivered first, and the wait then throws the fault.
    if (lifecycle_.guard([&] { core_->device().check_health(); })) throw;
  }
  work_ = core_->supervisor().mark(streams);
  for (u32 p = 0; p < channel.partitions(); ++p) ++channel.partition(p).drains;
}

Drain::~Drain() {
  for (u32 p = 0; p < channel_.partitions(); ++p) --channel_.partition(p).drains;
  core_->supervisor().remember(std::move(work_));
}

Step Drain::step() {
  if (!published_) {
    if (!core_->supervisor().reached(work_)) return Step::idle;
    published_.emplace(channel_);  // All of the work's commits are visible now.
    return Step::worked;
  }
  if (!published_->handled()) return Step::idle;
  if (!listeners_flushed_) listeners_flushed_ = channel_.listeners().flush();
  if (!listeners_flushed_()) return Step::idle;
  return lifecycle_.is_exact() || channel_.pollers_stopped() ? Step::done : Step::idle;
}

Committed::Committed(ChannelPort& channel) : channel_(channel) {
  for (u32 p = 0; p < channel.partitions(); ++p) {
    Partition& partition = channel.partition(p);
    ++partition.drains;
    // Another kernel's holes may lie before the last commit.
    last_commits_[p] = last_committed(partition.ring, partition.read);
    if (last_commits_[p]) partition.bell.ring();
  }
}

Committed::~Committed() {
  for (u32 p = 0; p < channel_.partitions(); ++p) --channel_.partition(p).drains;
}

bool Committed::handled() {
  for (; next_ < channel_.partitions(); ++next_, goal_.reset()) {
    if (!handled(channel_.partition(next_), last_commits_[next_])) return false;
  }
  return true;
}

void await_published(ChannelPort& channel) {
  Core& core = channel.core();
  if (!core.lifecycle().reached(Phase::open) || core.crew().has_this_thread()) return;
  Committed published(channel);
  // The thread that would receive may be this one.
  TimeLimit limit(channel.is_pulled()
                      ? std::chrono::milliseconds(20)
                      : std::min(core.settings().stall_timeout, Options{}.stall_timeout));
  for (Waiter waiter; !published.handled() && !core.lifecycle().cancelled();
       waiter.pause_for_caller()) {
    for (u32 p = 0; p < channel.partitions() && !process_is_ending(); ++p) {
      if (channel.listeners().oldest_call(p) != 0) limit.renew();
    }
    if (limit.lasts(channel.delivery().activity)) continue;
    if (!channel.is_pulled())
      say(message(
          "a listener has ended without the last records, since their delivery stands still"));
    return;
  }
}

bool Committed::handled(const Partition& partition, std::optional<u32> last) {
  if (partition.stopped()) return true;
  if (!goal_) {
    const u32 read = ticket(partition.read);
    if (last && not_after(read, *last)) return false;
    goal_ = Goal{read, partition.taken};
  }
  // With callbacks, the room is back too, so that the next step drops nothing that would fit.
  return channel_.is_pulled() ? partition.delivered >= goal_->taken
                              : not_after(goal_->read, ticket(partition.released));
}

}  // namespace hoststream::detail
