#include "threads/monitor.hpp"

#include <cmath>
#include <utility>

#include "system/process.hpp"

namespace hoststream::detail {

void Monitor::add(const char* thread_name, Key key, Job job, Seconds first_delay) {
  const std::scoped_lock lock(mutex_);
  if (!thread_.joinable()) thread_ = start_thread(thread_name, [this] { run(); });
  jobs_.emplace(key, Entry{std::make_shared<Job>(std::move(job)), forever});
  schedule_.emplace(forever, key);
  set_due(key, due_after(first_delay));
}

void Monitor::hurry(Key key) noexcept {
  const std::scoped_lock lock(mutex_);
  if (jobs_.contains(key)) set_due(key, clock_.elapsed());
}

void Monitor::remove(Key key, Seconds patience) noexcept {
  std::unique_lock lock(mutex_);
  const auto removed = jobs_.extract(key);
  if (!removed) return;
  schedule_.erase({removed.mapped().due, key});
  const Stopwatch waited;
  for (Waiter waiter; running_ == key && waited.elapsed() < patience; lock.lock()) {
    lock.unlock();
    waiter.pause();
  }
  if (!jobs_.empty() || running_ != nullptr || !thread_.joinable()) return;
  std::thread leaving = std::move(thread_);
  lock.unlock();
  changes_.ring();
  leaving.join();
}

void Monitor::run() {
  constexpr Seconds delay_a_job = std::chrono::microseconds(200);
  std::unique_lock lock(mutex_);
  while (thread_.get_id() == std::this_thread::get_id()) {
    const std::uint32_t seen = changes_.rings();
    const auto [due, key] = schedule_.empty() ? std::pair(forever, Key{}) : *schedule_.begin();
    if (const Seconds left = due - clock_.elapsed(); left > Seconds(0)) {
      lock.unlock();
      changes_.sleep(seen, left);
      lock.lock();
      continue;
    }
    set_due(running_ = key, forever);
    std::shared_ptr<Job> job = jobs_.at(key).job;
    const Seconds fair_delay = jobs_.size() * delay_a_job;
    lock.unlock();
    const Seconds delay = (*job)(fair_delay);
    job.reset();
    lock.lock();
    running_ = nullptr;
    // Meanwhile, it may have been removed or hurried.
    if (schedule_.contains({forever, key})) set_due(key, due_after(delay));
  }
}

void Monitor::set_due(Key key, Seconds due) noexcept {
  auto node = schedule_.extract({std::exchange(jobs_.find(key)->second.due, due), key});
  node.value().first = due;
  schedule_.insert(std::move(node));
  if (schedule_.begin()->second == key) changes_.ring();
}

/// It rounds up by a quarter of the delay at most, so that jobs come due together and share a wake.
Seconds Monitor::due_after(Seconds delay) const {
  if (delay >= forever) return forever;
  const Seconds grain(std::exp2(std::ilogb(delay.count() / 4)));
  return std::ceil((clock_.elapsed() + delay) / grain) * grain;
}

}  // namespace hoststream::detail
