#include "delivery/subscribers.hpp"

#include "system/trace.hpp"

namespace hoststream::detail {

Subscribers::Subscribers(State& state)
    : state_(state), released_(state.partitions(), {state.origin.cursor}) {}

void Subscribers::add(RawCallback callback, SubscribeOptions options) {
  list_.push_back({std::move(callback), std::move(options)});
}

void Subscribers::call_on_end() {
  state_.call_user([&] {
    const Stats stats = state_.stats();
    state_.in_on_end = true;
    for (const Subscriber& subscriber : list_) {
      if (subscriber.options.on_end) state_.call_user([&] { subscriber.options.on_end(stats); });
    }
    state_.in_on_end = false;
  });
}

void Subscribers::take(const RawRecords& records, Cursor reached) {
  Progress& progress = state_.progress[records.partition];
  progress.activity = Activity::in_callback;  // Either the destructor sees this, or we its cancel.
  if (records.count != 0 && !state_.cancelled) {
    for (const Subscriber& subscriber : list_) {
      const bool in_turn = !subscriber.options.concurrent && state_.partitions() > 1;
      if (in_turn) await_turn(progress);
      call(subscriber, records, progress);
      if (in_turn) pass_turn();
    }
  }
  progress.activity.store(Activity::polling, std::memory_order_release);
  released_[records.partition].cursor = reached;
}

void Subscribers::call(const Subscriber& subscriber, const RawRecords& records,
                       Progress& progress) {
  const TraceRange range("callbacks", records.count);
  for (std::size_t done = 0; done < records.count;) {
    // Lowering it before we look at `cancelled` cannot lose a cancel, which raises it afterwards.
    if (progress.interrupt.raised()) progress.interrupt.set(false);
    if (state_.cancelled) return;
    const std::size_t before = done;
    try {
      subscriber.callback(records, progress.interrupt, done);
    } catch (...) {
      state_.fail(std::current_exception());
      state_.cancel();
    }
    add_to(progress.beats, 1);
    if (&subscriber == &list_.back()) add_to(progress.delivered, done - before);
  }
}

void Subscribers::await_turn(Progress& progress) {
  Waiter waiter = state_.waiter_on(turns_);
  const u32 mine = next_turn_++;
  if (current_turn_ == mine) return;
  progress.activity = Activity::awaiting_turn;
  // After a cancel nobody calls back, so turns no longer matter.
  while (current_turn_ != mine && !state_.cancelled) waiter.pause(std::chrono::milliseconds(1));
  progress.activity = Activity::in_callback;
}

void Subscribers::pass_turn() {
  ++current_turn_;
  turns_.ring();
}

}  // namespace hoststream::detail
