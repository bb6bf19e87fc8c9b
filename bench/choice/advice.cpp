// From the results of the trials to a recommendation.
#include <algorithm>
#include <cmath>
#include <functional>

#include "choice/choice.hpp"
#include "text.hpp"

namespace bench::choice {
namespace {

using Candidates = std::vector<const Result*>;

bool within(const Result& result, std::optional<double> budget_us) {
  return !budget_us || (!result.latency_is_floor && result.p99_us <= *budget_us);
}

/// Keeps those that pass, unless none does.
template <class Test>
bool prefer(Candidates& candidates, Test passes) {
  if (std::ranges::none_of(candidates, passes)) return false;
  std::erase_if(candidates, std::not_fn(passes));
  return true;
}

/// Keeps those whose cost is no more than `factor` times the least, plus `margin`.
void prefer_least(Candidates& candidates, double Result::* cost, double factor, double margin) {
  const double least = std::ranges::min(candidates, {}, cost)->*cost;
  prefer(candidates, [&](const Result* one) { return one->*cost <= least * factor + margin; });
}

std::string describe(const Variant& variant) {
  if (variant.way == Way::relaunch) {
    return sentence("relaunching every ", rounded(variant.slice_us), " us, with ",
                    variant.consumers, variant.consumers == 1 ? " thread" : " threads");
  }
  return name_of(variant.way) + (variant.tuned ? " with tuned options" : " with default options");
}

}  // namespace

Load measurable(Load asked) {
  constexpr double fewest_turns = 200;  // A second; fewer would give no percentiles.
  const double rate = std::max(asked.rate, fewest_turns);
  return {*std::ranges::lower_bound(record_sizes, asked.record_bytes), rate,
          static_cast<unsigned>(std::min<double>(asked.lanes, rate / fewest_turns))};
}

const Result& best_of(const std::vector<Result>& results, std::optional<double> budget_us) {
  Candidates left;
  for (const Result& result : results) left.push_back(&result);
  if (!prefer(left, [](const Result* one) { return one->held; })) {
    return *std::ranges::max(left, {}, &Result::rate);
  }
  prefer(left, [](const Result* one) { return !one->latency_is_floor; });
  if (!prefer(left, [&](const Result* one) { return within(*one, budget_us); })) {
    return *std::ranges::min(left, {}, &Result::p99_us);
  }
  // The margins keep noise from deciding.
  prefer_least(left, &Result::slowdown, 1.05, 0);
  if (budget_us) prefer_least(left, &Result::host_cores, 1, 0.5);
  prefer_least(left, &Result::p50_us, 1.25, 1);
  return *left.front();
}

std::string name_of(Way way) {
  constexpr std::array names{"zerocopy push", "zerocopy push_relaxed", "zerocopy BufferedWriter",
                             "batch push",    "batch BufferedWriter",  "relaunch"};
  return names.at(static_cast<std::size_t>(way));
}

std::optional<std::string> options_line(const Variant& variant) {
  if (variant.way == Way::relaunch) return std::nullopt;
  std::string line = "hoststream::Options options{.mode = hoststream::Mode::";
  line += variant.copies() ? "batch" : "zerocopy";
  if (variant.consumers != 1) line += ", .partitions = " + std::to_string(variant.consumers);
  if (variant.spins) line += ", .wait = hoststream::Wait::spin";
  if (!variant.lingers) line += ", .linger = hoststream::Seconds(0)";
  return line + "};";
}

std::vector<std::string> recommendation(const Answer& answer) {
  const std::optional<double> budget_us = answer.question.budget_us;
  const Result& best = best_of(answer.results, budget_us);
  const std::string way = describe(best.variant);
  std::vector<std::string> lines;
  if (!best.held) {
    lines.push_back(
        sentence("No way holds this rate, so filter or aggregate in the kernel. The "
                 "fastest is ",
                 way, ", at ", rounded(best.rate / 1e6), " M records/s."));
  } else if (!within(best, budget_us)) {
    lines.push_back(
        sentence("No way that holds this rate keeps the latency budget. The nearest is ", way,
                 ", with a p99 of ", rounded(best.p99_us), " us."));
  } else {
    lines.push_back(sentence("Use ", way, ". A record takes ", rounded(best.p50_us), " us (p99 ",
                             rounded(best.p99_us), "), the kernel takes ", rounded(best.slowdown),
                             " times as long, and the host needs ", rounded(best.host_cores),
                             " cores."));
  }
  if (best.variant.way == Way::relaunch && best.held) {
    lines.emplace_back(
        "Plain relaunching with double-buffered copies is the better choice here, "
        "and it does not need this library.");
  } else if (best.variant.way != Way::relaunch && best.variant.consumers > 1) {
    lines.emplace_back("Subscribe with subscribe_batches and {.concurrent = true}.");
  }
  if (best.variant.way == Way::relaxed) {
    lines.emplace_back(
        "Use push instead if the callback reads other memory that the kernel wrote.");
  }
  const Result& quickest = *std::ranges::min_element(answer.results, {}, [](const Result& one) {
    return one.held && !one.latency_is_floor ? one.p50_us : INFINITY;
  });
  if (quickest.held && !quickest.latency_is_floor && quickest.p50_us * 2 < best.p50_us) {
    lines.push_back(sentence("For the lowest latency, ", describe(quickest.variant), " takes ",
                             rounded(quickest.p50_us), " us, with a slow-down of ",
                             rounded(quickest.slowdown), "."));
  }
  lines.emplace_back(
      "The trial's kernel fills the GPU and looks values up in its L1 cache. Yours may "
      "be slowed by less or by more.");
  return lines;
}

}  // namespace bench::choice
