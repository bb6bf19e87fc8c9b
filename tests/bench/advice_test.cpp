// What stream_bench recommends, given made-up results.
#include <doctest/doctest.h>

#include "choice/choice.hpp"

using namespace bench::choice;

namespace {

Result held(Variant variant, double latency_us, double slowdown = 1, double cores = 1) {
  return {.variant = variant,
          .rate = 1e6,
          .held = true,
          .p50_us = latency_us,
          .p99_us = 2 * latency_us,
          .slowdown = slowdown,
          .host_cores = cores};
}

Way best(const std::vector<Result>& results, std::optional<double> budget_us = std::nullopt) {
  return best_of(results, budget_us).variant.way;
}

bool says(const std::vector<Result>& results, std::optional<double> budget_us, const char* words) {
  std::string all;
  for (const std::string& line :
       recommendation({{.backend = {}, .load = {}, .budget_us = budget_us}, {}, results})) {
    all += line;
  }
  return all.find(words) != std::string::npos;
}

}  // namespace

TEST_SUITE_BEGIN("advice");

TEST_CASE("the kernel's speed comes first, then latency, and the first of equals wins") {
  CHECK(best({held({Way::push}, 3, 1.5), held({Way::buffered}, 90)}) == Way::buffered);
  CHECK(best({held({Way::batch}, 20), held({Way::push}, 3, 1.04)}) == Way::push);
  CHECK(best({held({Way::push}, 3), held({Way::relaxed}, 2.5)}) == Way::push);
}

TEST_CASE("within a budget, the way that needs fewer cores wins") {
  const std::vector results{held({Way::push}, 3, 1, 4), held({Way::relaunch}, 500, 1, 1)};
  CHECK(best(results) == Way::push);
  CHECK(best(results, 999) == Way::push);
  CHECK(best(results, 1000) == Way::relaunch);
  CHECK(says(results, 1000, "does not need this library"));
  CHECK(says(results, 1000, "For the lowest latency, zerocopy push"));
  CHECK(says(results, 5, "keeps the latency budget. The nearest is zerocopy push"));
}

TEST_CASE("a latency that is only a floor is not trusted") {
  std::vector results{held({Way::buffered}, 1), held({Way::push}, 50, 2)};
  results[0].latency_is_floor = true;
  CHECK(best(results) == Way::push);
  CHECK(best(results, 10) == Way::push);
}

TEST_CASE("a way that does not hold the rate is named only if none does") {
  std::vector<Result> results{{.variant = {Way::push}, .rate = 5e6},
                              {.variant = {Way::batch}, .rate = 7e6}};
  CHECK(says(results, {}, "The fastest is batch push with default options, at 7.00 M"));
  results.push_back(held({Way::buffered}, 900, 3));
  CHECK(best(results, 1) == Way::buffered);
}

TEST_CASE("the options line names its fields in the order of the struct") {
  CHECK(options_line({Way::batch, true, 4, true, false}).value_or("") ==
        "hoststream::Options options{.mode = hoststream::Mode::batch, .partitions = 4, "
        ".wait = hoststream::Wait::spin, .linger = hoststream::Seconds(0)};");
  CHECK_FALSE(options_line({Way::relaunch}).has_value());
}

TEST_CASE("a load is measured with the next size up, and often enough for percentiles") {
  CHECK(measurable({1, 1, 32}) == Load{4, 200, 1});
  CHECK(measurable({17, 1000, 32}) == Load{24, 1000, 5});
  CHECK(measurable({4096, 1e9, 8}) == Load{4096, 1e9, 8});
}

TEST_SUITE_END();
