#include "channel/poller_thread.hpp"

namespace hoststream::detail {

void PollerThread::run(Consumer& consumer, bool shared, Waiter::Policy policy) {
  shared = shared && !poller_.may_block();
  for (Waiter waiter(partition_.bell, policy);;) {
    const std::uint32_t changes = lifecycle_.changes().rings();
    std::unique_lock lock = shared ? std::unique_lock(mutex_) : std::unique_lock<std::mutex>();
    const Step step = poller_.step(consumer);
    if (step == Step::done) return;
    if (shared) lock.unlock();
    if (step == Step::worked) {
      waiter.reset();
    } else if (receiver_waits_ && receiver_waits_.exchange(false) && !lifecycle_.kernels_gone()) {
      // Receivers ring the partition's bell all the time, so this nap is on the other one.
      lifecycle_.changes().sleep(changes, short_nap);
    } else {
      waiter.pause_with([this](std::uint32_t seen) { sleep(seen); });
    }
  }
}

void PollerThread::sleep(std::uint32_t seen) {
  std::unique_lock lock(mutex_);
  const auto awaited = poller_.awaited();
  lock.unlock();
  if (!awaited) return partition_.bell.sleep(seen, short_nap);
  seat_.park(seen, *awaited);
}

bool PollerThread::help_poll(Consumer& consumer) {
  if (poller_.may_block()) return false;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  const Step step = lock ? poller_.step(consumer) : Step::idle;
  if (step == Step::done) partition_.bell.ring();
  if (step == Step::idle && !receiver_waits_) receiver_waits_ = true;
  return step == Step::worked;
}

void PollerThread::help_release(Consumer& consumer) noexcept {
  if (!poller_.may_block()) {
    if (const std::unique_lock lock(mutex_, std::try_to_lock); lock) poller_.release(consumer);
  }
  partition_.bell.ring();
}

}  // namespace hoststream::detail
