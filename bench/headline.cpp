#include "headline.hpp"

#include <cmath>
#include <stdexcept>

#include "plan.hpp"
#include "text.hpp"

namespace bench {
namespace {

/// Looks medians up by the names that the plan declares.
class Medians {
 public:
  /// A case that was not run gives NaN.
  explicit Medians(const std::vector<Case>& cases) : cases_(cases) {}
  /// For a whole plan that has not run. Every figure is 1, and asking for any other case throws.
  static Medians of_plan(const std::vector<Case>& plan) {
    Medians medians(plan);
    medians.planned_ = true;
    return medians;
  }

  double operator()(const std::string& name, const std::string& figure = "gb_per_s") const {
    return largest(name, [&](const Case& one) { return one.name() == name; }, figure);
  }
  template <class Filter>
  [[nodiscard]] double largest(const std::string& what, Filter filter,
                               const std::string& figure = "gb_per_s") const {
    double most = NAN;
    for (const Case& one : cases_) {
      if (filter(one)) most = std::fmax(most, planned_ ? 1 : one.median(figure));
    }
    if (planned_ && std::isnan(most)) {
      throw std::logic_error("a headline needs '" + what + "', which is not in the plan");
    }
    return most;
  }
  [[nodiscard]] double slowest(const std::string& contender,
                               std::initializer_list<std::size_t> sizes) const {
    double worst = INFINITY;
    for (const std::size_t size : sizes) {
      const double rate = (*this)("size/" + contender + "/" + size_name(size));
      if (std::isnan(rate) || rate < worst) worst = rate;
    }
    return worst;
  }
  /// The largest slow-down in the sweep "hits", at up to `millions` hits a second.
  [[nodiscard]] double dearest(std::initializer_list<std::string> contenders,
                               double millions = INFINITY) const {
    double worst = NAN;
    for (const std::string& contender : contenders) {
      const auto wanted = [&](const Case& one) {
        return one.sweep == "hits" && one.contender == contender &&
               one.setup.offered <= millions * 1e6;
      };
      worst = std::fmax(worst, largest("hits/" + contender, wanted, "slowdown"));
    }
    return worst;
  }
  /// The best rate among the cases whose names start with `start`.
  [[nodiscard]] double fastest(const std::string& start) const {
    return largest(start, [&](const Case& one) { return one.name().starts_with(start); });
  }
  /// The lowest rate of `push_relaxed`, over that of `push` at the same point.
  [[nodiscard]] double relaxed_over_push() const {
    double worst = NAN;
    for (const Case& one : cases_) {
      if (one.sweep != "relaxed" || !one.setup.relaxed) continue;
      const std::string push =
          "relaxed/" + contender_name({.mode = one.setup.mode}) + "/" + one.point;
      worst = std::fmin(worst, (*this)(one.name()) / (*this)(push));
    }
    return worst;
  }

 private:
  const std::vector<Case>& cases_;
  bool planned_ = false;
};

/// Those whose cases were not run are NaN.
std::vector<Headline> all_headlines(const Medians& of) {
  const double link = of.fastest("ceiling/");
  const double best_batch = of.largest("batch mode with 16 B", [](const Case& one) {
    return one.run == channel_rate && one.setup.mode == hoststream::Mode::batch &&
           one.setup.record_bytes == 16;
  });
  const double default_batch = of("size/batch buffered/16 B");
  const double relaunch = of("size/relaunch/16 B");
  const double round_trip = of("round trip/zerocopy push/alone", "p50_us");
  const double flag = of("round trip/bare flag/alone", "p50_us");
  const double array = of("frames/array/4096 x 4096, 8-bit", "overlap");
  const double pitched = of("frames/pitched/4096 x 4096, 8-bit", "overlap");
  const std::string lone = "/one thread, 8 B";
  const std::string paced = " push/100 M/s";
  using enum Headline::Bound;
  return {
      {"buffered_vs_memcpy", "BufferedWriter, worst of 4 to 256 B",
       of.slowest("zerocopy buffered", {4, 16, 64, 256}) / link, at_least, 0.9},
      {"sparse_vs_memcpy", "BufferedWriter, one lane in 32",
       of("lanes/zerocopy buffered/1 of 32") / link, at_least, 0.7},
      {"push_vs_memcpy", "worst of 16 and 64 B", of.slowest("zerocopy push", {16, 64}) / link,
       at_least, 0.75},
      {"push_vs_textbook", "one partition, a callback a record",
       of("partitions/zerocopy push/1, per-record callback") / of("size/textbook/16 B"), none, 0},
      {"lone_vs_textbook", "one thread, BufferedWriter",
       of("producers/zerocopy buffered" + lone) / of("producers/textbook" + lone), none, 0},
      {"lone_push_vs_textbook", "one thread, push",
       of("producers/zerocopy push" + lone) / of("producers/textbook" + lone), none, 0},
      {"one_partition_vs_core", "over one core's plain reading",
       of("partitions/zerocopy push/1") / of("partitions/one core reading/1"), at_least, 0.9},
      {"push_vs_relaunch", "rate with 16 B", of("size/zerocopy push/16 B") / relaunch, none, 0},
      {"buffered_vs_relaunch", "rate with 16 B", of("size/zerocopy buffered/16 B") / relaunch, none,
       0},
      {"batch_default_vs_relaunch", "BufferedWriter, default rings", default_batch / relaunch,
       at_least, 0.95},
      {"batch_default_vs_memcpy", "BufferedWriter, default rings", default_batch / link, none, 0},
      {"batch_vs_memcpy", "best ring and batch size", best_batch / link, at_least, 0.9},
      {"round_trip_vs_flag", "push, p50", round_trip / flag, at_most, 1.35},
      {"pull_vs_callback", "round trip, p50",
       of("round trip/zerocopy receive/alone", "p50_us") / round_trip, at_most, 1.1},
      {"batch_latency_vs_zerocopy", "one way, p50",
       of("one way/batch" + paced, "p50_us") / of("one way/zerocopy" + paced, "p50_us"), none, 0},
      {"one_way_p99_us", "at 100 M records/s", of("one way/zerocopy" + paced, "p99_us"), at_most,
       10},
      {"stop_poll_round_trip", "slow-down while all warps poll",
       of("round trip/zerocopy push/beside stop polling", "p50_us") / round_trip, at_most, 1.15},
      {"stop_us", "request_stop to the kernel's end", of("stop/zerocopy push/a full GPU", "p50_us"),
       at_most, 100},
      {"idle_cpu", "cores for one channel", of("idle/zerocopy push/adaptive", "host_cores"),
       at_most, 0.05},
      {"idle_1000_cpu", "cores for 1,000 channels",
       of("idle/zerocopy push/1,000 channels", "host_cores"), at_most, 0.15},
      {"wake_p99_us", "after 20 ms of quiet", of("wake/zerocopy push/after 20 ms", "p99_us"),
       at_most, 300},
      {"feed_vs_memcpy", "8 writers",
       std::fmax(of("feed/write/8 writers"), of("feed/reserve/8 writers")) /
           of.fastest("feed/cudaMemcpyAsync"),
       at_least, 0.8},
      {"duplex_vs_flag", "feed to push, p50", of("round trip/feed and push/alone", "p50_us") / flag,
       at_most, 2.2},
      {"frames_overlap", "over the slower of upload and kernel",
       std::isnan(array + pitched) ? NAN : std::max(array, pitched), at_most, 1.1},
      {"push_cost", "worst kernel, to 20 M hits/s", of.dearest({"push", "push, one pass"}, 20),
       at_most, 1.12},
      {"push_cost_busy", "worst kernel, to 60 M hits/s", of.dearest({"push", "push, one pass"}, 60),
       at_most, 1.15},
      {"push_cost_after_stall", "after the ring has stood full", of.dearest({"push after a stall"}),
       at_most, 1.25},
      {"buffered_cost", "worst kernel, to 380 M hits/s", of.dearest({"buffered"}), at_most, 1.4},
      {"relaxed_round_trip_vs_flag", "push_relaxed, p50",
       of("round trip/zerocopy relaxed/alone", "p50_us") / flag, at_most, 1.15},
      {"wide_round_trip_vs_flag", "push_relaxed with 40 B, p50",
       of("round trip/zerocopy relaxed/40 B", "p50_us") / flag, at_most, 1.2},
      {"relaxed_duplex_vs_flag", "feed to push_relaxed, p50",
       of("round trip/feed and relaxed/alone", "p50_us") / flag, at_most, 1.25},
      {"relaxed_cost", "worst kernel, to 190 M hits/s",
       of.dearest({"relaxed", "relaxed, 16 B", "relaxed, one pass"}), at_most, 1.15},
      {"relaxed_vs_push", "rate at the worst point", of.relaxed_over_push(), at_least, 0.95},
      {"listener_isolation", "rate beside a slow one, over alone",
       of("listeners/lossless/beside a slow one") / of("listeners/lossless/alone"), at_least, 0.95},
      {"resident_share", "work, over one launch",
       of("slices/Resident/20 us a job", "mrecords_per_s") /
           of("slices/one launch/20 us a job", "mrecords_per_s"),
       at_least, 0.98},
      {"tap_small_us", "added to a graph by 16 KiB", of("graph/Tap/16 KiB", "added_us"), at_most,
       3.5},
      {"tap_large_vs_copy", "added to a graph by 32 MiB",
       of("graph/Tap/32 MiB", "added_us") / of("graph/copy node/32 MiB", "added_us"), at_most, 0.1},
      {"summary_vs_bandwidth", "GPT-2's gradients, over a copy",
       of("gradients/summarize/GPT-2") / of("gradients/device copy/GPT-2"), at_least, 0.85},
      {"tap_vs_memcpy", "rate with 32 MiB", of("buffers/Tap/32 MiB") / link, at_least, 0.8},
      {"tap_streams_vs_one", "rate from 64 streams",
       of("buffers/Tap/4 MiB, 64 streams") / of("buffers/Tap/4 MiB"), at_least, 0.9},
      {"log_vs_printf", "lines a second into a file",
       of("log/Log/to a file", "mrecords_per_s") / of("log/printf/to a file", "mrecords_per_s"),
       at_least, 5},
      {"check_cost", "worst kernel, never failing", of.dearest({"check"}), at_most, 1.12},
  };
}

}  // namespace

std::vector<Headline> headlines(const std::vector<Case>& cases) {
  std::vector<Headline> list = all_headlines(Medians(cases));
  std::erase_if(list, [](const Headline& one) { return std::isnan(one.value); });
  return list;
}

void check_headlines(const std::vector<Case>& plan) { all_headlines(Medians::of_plan(plan)); }

std::vector<std::string> recommendation(const std::vector<Case>& cases) {
  const Medians of(cases);
  std::vector<std::string> lines;
  const double zerocopy = of("one way/zerocopy push/100 M/s", "p50_us");
  const double batch = of("one way/batch push/100 M/s", "p50_us");
  if (!std::isnan(zerocopy + batch)) {
    lines.push_back(sentence("For latency, use ", zerocopy <= batch ? "zerocopy" : "batch",
                             " push: at 100 M records/s a record takes ", zerocopy,
                             " us in zerocopy mode and ", batch, " us in batch mode."));
  }
  const auto advise = [&](const std::string& what, const std::string& sweep,
                          const std::string& point, double bytes) {
    const auto rate = [&](const char* contender) {
      return of(sweep + "/" + contender + "/" + point) / bytes * 1e3;
    };
    const double push = rate("zerocopy push");
    const double buffered = rate("zerocopy buffered");
    const double batched = std::max(rate("batch push"), rate("batch buffered"));
    if (std::isnan(push + buffered + batched)) return;
    // A contender must gain 5% to be worth its extra latency.
    std::string line = sentence("For ", what, ", use zerocopy push up to ", push, " M records/s");
    if (buffered > push * 1.05) line += sentence(", then zerocopy buffered up to ", buffered);
    if (batched > std::max(push, buffered) * 1.05) line += sentence(", then batch up to ", batched);
    lines.push_back(line + ".");
  };
  for (const std::size_t bytes : {4, 16, 64, 256}) {
    advise(size_name(bytes) + " records", "size", size_name(bytes), static_cast<double>(bytes));
  }
  advise("16 B records from one lane in 32", "lanes", "1 of 32", 16);
  advise("8 B records from one thread", "producers", "one thread, 8 B", 8);
  return lines;
}

}  // namespace bench
