#include "managed/managed.hpp"

#include "channel/port.hpp"
#include "feed/writing.hpp"

namespace hoststream::detail {
namespace {

struct Living {
  std::mutex mutex;
  std::map<const Managed*, std::weak_ptr<Managed>> all;
};

std::vector<std::shared_ptr<Managed>> all_living() {
  std::vector<std::shared_ptr<Managed>> found;
  auto& living = per_process<Living>();
  const std::scoped_lock lock(living.mutex);
  for (const auto& [key, weak] : living.all) {
    if (auto one = weak.lock()) found.push_back(std::move(one));
  }
  return found;
}

}  // namespace

std::shared_ptr<Managed> Managed::adopt(Object object) {
  auto made = std::make_shared<Managed>(std::move(object));
  auto& living = per_process<Living>();
  const std::scoped_lock lock(living.mutex);
  living.all.emplace(made.get(), made);
  return made;
}

Managed::Managed(Object object) : object_(std::move(object)) {
  if (std::holds_alternative<RawChannel>(object_)) {
    core_ = Access::port(channel()).core().shared_from_this();
  } else {
    core_ = feed().writing().core();
    shares_lifecycle_ = !feed().writing().stands_alone();
  }
}

Managed::~Managed() {
  auto& living = per_process<Living>();
  const std::scoped_lock lock(living.mutex);
  living.all.erase(this);
}

void Managed::cancel() noexcept { WeakChannel(core_).cancel(); }

bool Managed::needs_no_thread() const {
  return ended_ || shares_lifecycle_ || core_->in_forked_child();
}

void Managed::close(const Streams& streams) {
  if (dispatched_.await_unless_unread(channel())) return channel().close(streams);
  // The caller is about to receive what that work needs room for.
  run_aside([self = shared_from_this(), streams] {
    if (self->dispatched_.await_unless_unread(self->channel())) self->channel().close(streams);
  });
}

void Managed::collect(Pin pin) {
  needs_no_thread() ? end_or_tell() : void(end_aside(std::move(pin)));
}

/// The object outlives its block, and so may have seen pushes since.
void Managed::end_or_tell() noexcept {
  end();
  if (!shares_lifecycle_ && !core_->in_forked_child()) core_->ending().tell_of_losses();
}

void Managed::leave_block(bool normally, Pin pin, Ending::Loops other_threads_loops) {
  if (needs_no_thread()) return void(end());
  core_->ending().serve(std::move(other_threads_loops));
  // A host thread may be about to read, although it has asked for no reader.
  if (auto* const feed = std::get_if<RawFeed>(&object_); feed != nullptr && normally)
    feed->writing().expect_reading();
  TimeLimit limit(Ending::delivery_patience);
  bool is_released = false;
  try {
    if (normally && std::holds_alternative<RawChannel>(object_) && !core_->ending().discards()) {
      dispatched_.await(channel(), "the end of the block", forever, [&] {
        is_released = is_released || core_->ending().releases_block(limit);
        return is_released || core_->ending().discards();
      });
    }
  } catch (...) {
    end_aside(std::move(pin));  // This may be an interrupt, so it does not wait.
    throw;
  }
  if (is_released) return void(end_aside(std::move(pin)));
  std::exception_ptr refusal;
  try {
    if (normally && !core_->crew().has_this_thread()) core_->ending().insist();
  } catch (const std::exception&) {
    refusal = std::current_exception();
  }
  await(end_aside(std::move(pin)));
  if (refusal) std::rethrow_exception(refusal);
}

Aside Managed::end_aside(Pin pin) {
  return run_aside([self = shared_from_this(), pin = std::move(pin)] {
    if (const auto failure = self->end()) std::rethrow_exception(failure);
  });
}

void Managed::await(Aside done) {
  // The ending waits for every callback, also for that of a dropping listener.
  if (core_->crew().has_this_thread() || ListenerThread::runs_for(*core_)) return;
  try {
    TimeLimit limit(Ending::delivery_patience);
    await_aside(std::move(done), [&] { return core_->ending().releases_block(limit); });
  } catch (...) {
    core_->ending().relent();
    throw;
  }
}

std::exception_ptr Managed::end() noexcept {
  if (ended_ || core_->in_forked_child()) return nullptr;
  const std::scoped_lock lock(end_mutex_);
  if (ended_) return nullptr;
  dispatched_.await_briefly(*core_);
  std::vector<std::shared_ptr<ListenerThread>> listeners;
  if (auto* const feed = std::get_if<RawFeed>(&object_)) feed->shut_down();
  if (auto* const channel = std::get_if<RawChannel>(&object_)) {
    listeners = Access::port(*channel).listener_threads();
    if (core_->ending().discards()) core_->lifecycle().owner().spare_listeners();
    channel->shut_down();
  }
  take_resident();
  const bool throws = !shares_lifecycle_ && core_->ending().insists();
  std::exception_ptr failure = throws ? core_->lifecycle().take_unheard_failure() : nullptr;
  for (const auto& listener : listeners) {
    listener->await_last_call();
    if (throws && !failure && listener->blocks()) failure = listener->take_unheard_failure();
    listener->wind_down();
  }
  if (!shares_lifecycle_) core_->ending().relent();
  ended_ = true;
  return failure;
}

void Managed::start_resident(Launch launch, Seconds slice) {
  auto made = std::make_shared<RawResident>(channel(), std::move(launch), slice);
  const std::scoped_lock lock(resident_mutex_);
  resident_ = std::move(made);
  if (core_->device().is_gpu()) core_->lifecycle().rethrow();
}

std::shared_ptr<RawResident> Managed::take_resident() {
  const std::scoped_lock lock(resident_mutex_);
  return std::move(resident_);
}

void Managed::leave_residents_block() {
  if (!core_->in_forked_child()) await(run_aside([last = take_resident()] {}));
}

void Managed::cancel_all() {
  for (const auto& one : all_living()) one->cancel();
}

bool Managed::is_writer(u64 handle) {
  return std::ranges::any_of(all_living(), [&](const auto& one) {
    return ((one->core_->lifecycle().signals().handle ^ handle) & handle_address) == 0;
  });
}

void Managed::end_all() {
  Aside done = run_aside([] {
    for (const auto& one : all_living()) one->dispatched_.await_briefly(*one->core_);
    do_exit_duties();
    for (const auto& one : all_living()) one->end_or_tell();
  });
  try {
    await_aside(std::move(done));
  } catch (...) {
    cancel_all();
    throw;
  }
}

}  // namespace hoststream::detail
