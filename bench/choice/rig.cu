#include "choice/rig.cuh"

namespace bench::choice {

Consumer::Consumer(Load load)
    : words_each_(load.record_bytes / 4),
      // An odd stride does not keep meeting the same lane.
      stride_(static_cast<u64>(std::min(load.rate, 1e10) * trial_seconds / 20'000) | 1) {
  arrivals.reserve(45'000);
}

void Consumer::read(const void* data, std::size_t count) {
  const auto* words = static_cast<const u32*>(data);
  sum += sum_of(words, count * words_each_);
  last_read = now();
  for (; next_noted_ < records + count; next_noted_ += stride_) {
    arrivals.push_back({words[(next_noted_ - records) * words_each_], last_read});
  }
  records += count;
}

Rig::Rig(hoststream::Backend producers, Load produced)
    : backend(producers),
      load(produced),
      launcher(backend),
      grid(launcher.grid_for<Store<Stamped<4>>>(Job::blocks_each, 1)),
      table_(launcher.allocate<u32>(Job::table_words)),
      efforts_(launcher.allocate<Effort>(grid.size())) {
  launcher.copy(table_.get(), std::vector<u32>(Job::table_words).data(),
                Job::table_words * sizeof(u32));
}

void Rig::sleep_out() const { std::this_thread::sleep_for(hoststream::Seconds(host_end_ - now())); }

Result Rig::time(const Variant& variant, const Run& run) {
  run({{}, table_.get(), efforts_.get()});  // An empty schedule loads the kernel.
  time_for(0.01, variant, run);
  return time_for(trial_seconds, variant, run);
}

Result Rig::time_for(double duration, const Variant& variant, const Run& run) {
  constexpr double lead_seconds = 0.005;
  constexpr double held_share = 0.97;
  const auto nanoseconds = [](double seconds) { return static_cast<u64>(seconds * 1e9); };
  consumers.clear();
  for (int i = 0; i < variant.consumers; ++i) consumers.emplace_back(load);
  std::vector<Effort> efforts(grid.size());
  launcher.copy(efforts_.get(), efforts.data(), efforts.size() * sizeof(Effort));
  Job job{{}, table_.get(), efforts_.get()};

  const app::Moment before = app::align_clocks(launcher).required();
  const double start = now() + lead_seconds;
  const double turns_a_second = load.rate / load.lanes;
  host_end_ = start + duration;
  host_deadline = start + duration / held_share;
  job.schedule = {.start = before.producer + nanoseconds(start - before.host),
                  .interval = 1e9 / turns_a_second,
                  .lanes = load.lanes,
                  .end_turn = static_cast<u64>(std::ceil(turns_a_second * duration)),
                  .work_until = before.producer + nanoseconds(host_end_ - before.host),
                  .deadline = before.producer + nanoseconds(host_deadline - before.host)};
  const double cpu = cpu_seconds();
  run(job);
  Result result{.variant = variant,
                .host_cores = (cpu_seconds() - cpu) / (now() - start + lead_seconds)};
  const app::Moment after = app::align_clocks(launcher).required();

  launcher.copy(efforts.data(), efforts_.get(), efforts.size() * sizeof(Effort));
  Effort made{};
  for (const Effort& one : efforts) {
    made = {made.records + one.records, made.steps + one.steps, made.sum + one.sum, 0};
  }
  steps = made.steps;
  if (consumers.empty()) return result;

  Effort read{};
  double end = host_end_;
  std::vector<double> seconds;
  for (const Consumer& consumer : consumers) {
    read.records += consumer.records;
    read.sum += consumer.sum;
    end = std::max(end, consumer.last_read);
    for (const Consumer::Arrival& arrival : consumer.arrivals) {
      const u64 time = before.producer + (arrival.made - static_cast<u32>(before.producer));
      seconds.push_back(arrival.read - app::as_host_time(time, before, after));
    }
  }
  if (read.records != made.records || read.sum != made.sum) {
    throw std::runtime_error("the records read differ from those produced");
  }
  if (seconds.empty()) return result;  // The kernel has started after its deadline.
  result.rate = static_cast<double>(read.records) / (end - start);
  result.held = result.rate >= held_share * load.rate;
  result.p50_us = quantile(seconds, 0.5) * 1e6;
  result.p99_us = quantile(seconds, 0.99) * 1e6;
  return result;
}

}  // namespace bench::choice
