#include "channel/state.hpp"

#include <algorithm>

#include "channel/options.hpp"
#include "ring/commits.hpp"

namespace hoststream::detail {
namespace {

/// The share of a ring between its tail and the last of the claims committed in a row.
double fill_of(const Ring& ring, const Progress& progress) {
  const Cursor tail = progress.released;
  Cursor end = progress.read;
  for (u32 looked = 0; looked < ring.slots(); ++looked) {
    const auto word = committed(ring, ticket(end));
    if (!word) break;
    end += step(word->length());
  }
  const double records = static_cast<double>(position(end) - position(tail)) / ring.capacity;
  const double claims = static_cast<double>(ticket(end) - ticket(tail)) / ring.slots();
  return std::min(1.0, std::max(records, claims));
}

Pool& pool_for(Cargo cargo, const Options& options) {
  validate(cargo.unit_bytes, options);
  return Pool::of(options);
}

}  // namespace

State::State(Cargo cargo, const Options& given, Origin start)
    : State(pool_for(cargo, given), cargo, given, start) {}

State::State(Pool& from, Cargo cargo, const Options& given, Origin start)
    : options(given),
      origin(start),
      pool(from),
      device(pool.device()),
      storage(pool.lend<Storage>(Shape(cargo, given))),
      progress(partitions()) {
  for (Progress& partition : progress) partition.read = partition.released = origin.cursor;
  storage->initialize(origin.cursor, options.stall_timeout);
}

State::~State() { settle_storage(); }

void State::settle_storage() {
  for (u32 p = 0; p < partitions(); ++p) storage->set_read(p, progress[p].read);
}

void State::tell_producers(u64 requests) const noexcept {
  fetch_or<Scope::system, Order::release>(storage->host_ring().host->requests, requests);
}

void State::request_stop() noexcept {
  stop_requested = true;
  tell_producers(stop_bit);
}

void State::cancel() noexcept {
  if (!ended) cut_short = true;
  stop_requested = true;
  cancelled = true;
  for (Progress& partition : progress) partition.interrupt.set(true);
  tell_producers(request_bits);
  announce();
}

void State::announce() noexcept {
  changes.ring();
  arrivals.ring();
  if (cancelled || pollers_stopped()) readiness.latch();
}

void State::end_production() noexcept {
  tell_producers(request_bits);  // Frees a producer that came too late.
  producers_done = true;
  announce();
}

void State::fail(std::exception_ptr failure) noexcept {
  const std::scoped_lock lock(failure_mutex_);
  if (!failure_) failure_ = std::move(failure);
  failed = true;
}

void State::fault(std::exception_ptr failure) noexcept {
  if (ended) return;  // Every record had been counted, so the outcome stands.
  exact = false;
  fail(std::move(failure));
  end_production();
}

void State::rethrow() const {
  const std::scoped_lock lock(failure_mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

void State::call_user(const std::function<void()>& code) noexcept {
  ++user_calls;  // Either the destructor sees this, or we see `abandoned`.
  try {
    if (!abandoned) code();
  } catch (...) {
    fail(std::current_exception());
    cancel();
  }
  --user_calls;
}

void State::link(std::shared_ptr<FeedLink> feed) {
  const std::scoped_lock lock(feeds_mutex_);
  std::erase_if(feeds_, [](const auto& old) { return old->closed() && old->unread() == 0; });
  feeds_.push_back(std::move(feed));
}

std::vector<std::shared_ptr<FeedLink>> State::feeds() const {
  const std::scoped_lock lock(feeds_mutex_);
  return feeds_;
}

bool State::pollers_stopped() const { return std::ranges::all_of(progress, &Progress::stopped); }

Stats State::stats() const noexcept {
  Stats stats;
  for (u32 p = 0; p < partitions(); ++p) {
    const Ring shared = ring(p);
    const Progress& partition = progress[p];
    const bool stopped = partition.stopped();
    const u64 delivered = partition.delivered;
    stats.delivered += delivered;
    stats.dropped += load<Scope::system>(shared.words->dropped);
    stats.discarded += load<Scope::system>(shared.words->unpublished);
    if (stopped) {
      // The tail stands still from now on, so the commit words keep the count for us.
      const Unread unread = count_unread(shared, partition.read);
      stats.discarded += partition.taken - delivered;
      stats.discarded += storage->shape().messages ? unread.claims : unread.records;
    } else {
      stats.fill = std::max(stats.fill, fill_of(shared, partition));
    }
  }
  stats.exact = exact;
  stats.cancelled = cut_short;
  stats.failed = failed;
  return stats;
}

}  // namespace hoststream::detail
