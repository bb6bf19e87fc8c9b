// How a channel gets its one consumer, callbacks or leases, and what then fixes that choice.
#include <algorithm>
#include <hoststream/detail/device/handle.hpp>
#include <stdexcept>
#include <utility>

#include "channel/core.hpp"
#include "channel/options.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

Consumer& Core::choose_consumer() {
  if (Consumer* chosen = consumer_) return *chosen;
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ == nullptr) {
    if (subscribers_.empty()) leases_ = std::make_unique<Leases>(state);
    consumer_ = leases_ ? static_cast<Consumer*>(leases_.get()) : &subscribers_;
    state.announce();
  }
  return *consumer_;
}

RawWriter Core::writer(std::optional<int> partition) {
  const Ring& all = state.storage->producer_ring();
  if (partition) validated_partition(*partition, all.partitions);
  choose_consumer();
  const u64 handle = reinterpret_cast<u64>(all.channel) | (all.for_gpu ? handle_for_gpu : 0);
  if (!partition) return {all, handle};
  return {all.partition(*partition), with_partition(handle, *partition)};
}

void Core::subscribe(RawCallback callback, SubscribeOptions options) {
  const std::scoped_lock lock(setup_mutex_);
  if (consumer_ != nullptr) {
    throw std::logic_error(
        message("subscribe came too late, and would miss records: it must precede the first "
                "writer(), drain, close or finish, and cannot be mixed with receive."));
  }
  subscribers_.add(std::move(callback), std::move(options));
}

Leases& Core::pull_consumer(const char* call) {
  if (&choose_consumer() != &subscribers_) return *leases_;
  throw std::logic_error(message(call, " cannot be mixed with subscribe: use one or the other"));
}

int Core::fd() { return pull_consumer("fd").fd(); }

RawLease Core::receive(Seconds timeout, Receiving how) {
  Leases& leases = pull_consumer("receive");
  const Shape& shape = state.storage->shape();
  const std::size_t join_up_to = how.join && !shape.messages ? shape.capacity / 4 : 0;
  const WaitingForKernel waiting(state, how.will_retry ? forever : timeout);
  const Stopwatch waited;
  Waiter waiter = state.waiter_on(state.arrivals);
  while (true) {
    const bool ended = state.cancelled || state.pollers_stopped();
    if (const auto offer = leases.try_receive(join_up_to)) {
      return {shared_from_this(), offer->records, offer->number, offer->runs};
    }
    if (ended) {
      state.rethrow();
      return RawLease(Received::ended);
    }
    const Seconds left = timeout - waited.elapsed();
    if (!(left > Seconds(0))) return RawLease(Received::timed_out);
    waiter.pause(std::min(left, long_nap));
  }
}

}  // namespace hoststream::detail
