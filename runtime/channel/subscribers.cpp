#include "channel/subscribers.hpp"

#include "system/trace.hpp"

namespace hoststream::detail {

void Subscribers::add(RawCallback callback, SubscribeOptions options) {
  list_.push_back({std::move(callback), std::move(options)});
}

void Subscribers::call_on_end() {
  lifecycle_.call_user([&] {
    const Stats stats = lifecycle_.stats();
    in_on_end_ = true;
    for (const Subscriber& subscriber : list_) {
      if (subscriber.options.on_end)
        lifecycle_.call_user([&] { subscriber.options.on_end(stats); });
    }
    in_on_end_ = false;
  });
}

void Subscribers::take(const RawRecords& records, Cursor reached) {
  Partition& partition = partitions_[records.partition];
  partition.activity = Activity::in_callback;  // Either the destructor sees this, or we its cancel.
  if (records.count != 0 && !lifecycle_.cancelled()) {
    for (const Subscriber& subscriber : list_) {
      const bool in_turn = !subscriber.options.concurrent && partitions_.size() > 1;
      if (in_turn) await_turn(partition);
      call(subscriber, records, partition);
      if (in_turn) pass_turn();
    }
    if (list_.empty()) add_to(partition.delivered, records.count);  // It has only had listeners.
  }
  partition.activity.store(Activity::polling, std::memory_order_release);
  released_[records.partition].cursor = reached;
}

void Subscribers::call(const Subscriber& subscriber, const RawRecords& records,
                       Partition& partition) {
  const TraceRange range("callbacks", records.count);
  for (std::size_t done = 0; done < records.count;) {
    // Lowering it before we look at `cancelled` cannot lose a cancel, which raises it afterwards.
    if (partition.interrupt.raised()) partition.interrupt.set(false);
    if (lifecycle_.cancelled()) return;
    const std::size_t before = done;
    try {
      subscriber.callback(records, partition.interrupt, done);
    } catch (...) {
      lifecycle_.abort(std::current_exception());
    }
    add_to(partition.beats, 1);
    if (&subscriber == &list_.back()) add_to(partition.delivered, done - before);
  }
}

void Subscribers::await_turn(Partition& partition) {
  Waiter waiter(turns_, waiting_);
  const u32 mine = next_turn_++;
  if (current_turn_ == mine) return;
  partition.activity = Activity::awaiting_turn;
  // After a cancel nobody calls back, so turns no longer matter.
  while (current_turn_ != mine && !lifecycle_.cancelled())
    waiter.pause(std::chrono::milliseconds(1));
  partition.activity = Activity::in_callback;
}

void Subscribers::pass_turn() {
  ++current_turn_;
  turns_.ring();
}

}  // namespace hoststream::detail
