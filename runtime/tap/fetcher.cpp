#include "tap/fetcher.hpp"

#include "system/trace.hpp"

namespace hoststream::detail::tap {
namespace {

/// The ring's room comes back only after a copy, so the end of one must not go unseen for long.
constexpr Seconds nap_during_copy = std::chrono::microseconds(20);

}  // namespace

Fetcher::Fetcher(Core& core, CopyQueue& queue, Doorbell& progress, AroundCopy around_copy)
    : core_(core), queue_(queue), progress_(progress), around_copy_(std::move(around_copy)) {
  thread_ = start_thread("hoststream-tap", [this] {
    try {
      if (core_.lifecycle().guard([&] { run(); })) return;
    } catch (const std::bad_alloc&) {
      core_.lifecycle().abort(std::current_exception());
    }
    failed_ = true;
    progress_.ring();
  });
}

void Fetcher::add(const Job& job) {
  std::unique_lock lock(mutex_);
  waiting_.push_back(job);
  ++unfinished_;
  lock.unlock();
  bell_.ring();
}

void Fetcher::withdraw(u64 number) {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty() || waiting_.front().number != number) return;
  waiting_.pop_front();
  --unfinished_;
}

void Fetcher::stop() noexcept {
  stopping_ = true;
  bell_.ring();
  if (thread_.joinable()) thread_.join();
}

std::optional<Fetcher::Job> Fetcher::take() {
  const std::scoped_lock lock(mutex_);
  if (waiting_.empty()) return std::nullopt;
  const Job job = waiting_.front();
  waiting_.pop_front();
  return job;
}

void Fetcher::run() {
  // With a few copies queued, the engine never rests. More would only pile up if it is held up.
  constexpr std::size_t most_in_flight = 8;
  struct Started {
    u64 number;
    std::uint64_t mark;
  };
  std::deque<Started> in_flight;
  core_.device().adopt_thread();
  for (Waiter waiter(bell_); !stopping_;) {
    if (!in_flight.empty() && queue_.reached(in_flight.front().mark)) {
      fetched_ = in_flight.front().number;
      in_flight.pop_front();
      --unfinished_;
      progress_.ring();
      waiter.reset();
    } else if (const auto job = in_flight.size() < most_in_flight ? take() : std::nullopt) {
      const TraceRange range("tap copy", job->bytes);
      const auto copy = [&] { queue_.copy(job->to, job->from, job->bytes); };
      around_copy_ ? around_copy_(copy) : copy();
      in_flight.push_back({job->number, queue_.mark()});
      waiter.reset();
    } else {
      waiter.pause(in_flight.empty() ? forever : nap_during_copy);
    }
  }
}

}  // namespace hoststream::detail::tap
