// Runs one scenario under Relacy, and succeeds if the verdict is the expected one.
#include <algorithm>
#include <iostream>
#include <memory>
#include <string_view>

#include "feed_model.hpp"
#include "model.hpp"

namespace hoststream::detail {
namespace {

constexpr Scenario scenarios[] = {
    {.name = "single_records", .capacity = 2, .longest = 1},
    {.name = "padded_runs"},
    {.name = "few_commit_words", .slot_bits = 1, .longest = 1},
    {.name = "many_commit_words",
     .capacity = 16,
     .slot_bits = 4,
     .longest = 1,
     .pushes = 8,
     .position_wraps = true,
     .drains = true},
    {.name = "many_packets",
     .capacity = 16,
     .slot_bits = 4,
     .longest = 1,
     .pushes = 6,
     .packet_length = 1,
     .ticket_wraps = true},
    {.name = "ticks", .ticks = true},
    {.name = "ticks_under_drop", .drops = true, .ticks = true, .host = Host::cancels},
    {.name = "late_producer", .ticks = true, .late = true},
    {.name = "ticket_wrap", .ticket_wraps = true},
    {.name = "position_wrap", .position_wraps = true},
    {.name = "both_wraps", .slot_bits = 1, .ticket_wraps = true, .position_wraps = true},
    {.name = "drop", .ticket_wraps = true, .position_wraps = true, .drops = true},
    {.name = "drop_idle_host", .position_wraps = true, .drops = true, .host = Host::idles},
    {.name = "drop_few_commit_words",
     .slot_bits = 1,
     .longest = 1,
     .drops = true,
     .host = Host::idles},
    {.name = "cancel", .ticket_wraps = true, .position_wraps = true, .host = Host::cancels},
    {.name = "cancel_under_drop", .position_wraps = true, .drops = true, .host = Host::cancels},
    {.name = "staging", .staged = true},
    {.name = "messages", .position_wraps = true, .messages = true},
    {.name = "packets", .packet_length = 1},
    {.name = "wide_packets", .packet_length = 4},
    {.name = "few_packets", .capacity = 8, .longest = 1, .pushes = 6, .packet_length = 1},
    {.name = "packet_wraps", .packet_length = 1, .ticket_wraps = true, .position_wraps = true},
    {.name = "packet_drop", .packet_length = 1, .position_wraps = true, .drops = true},
    {.name = "packet_cancel", .packet_length = 4, .position_wraps = true, .host = Host::cancels},
    {.name = "packet_laps",
     .longest = 1,
     .pushes = 16,
     .packet_length = 1,
     .ticket_wraps = true,
     .position_wraps = true},
    {.name = "feed", .capacity = 3, .feed = true, .lag = 2},
    {.name = "feed_without_lag", .capacity = 2, .feed = true},
    {.name = "feed_pause", .capacity = 3, .feed = true, .lag = 1, .host = Host::pauses},
    {.name = "feed_cancel", .capacity = 3, .feed = true, .lag = 1, .host = Host::cancels},
};

const Scenario* chosen = nullptr;  // Relacy constructs a suite without arguments.

template <class AnyModel>
struct Suite : rl::test_suite<Suite<AnyModel>, Model::producers + 1> {
  void thread(u32 index) {
    if (index < Model::producers) {
      model->run_device(index);
    } else {
      model->run_host();
    }
  }
  // NOLINTNEXTLINE(bugprone-derived-method-shadowing-base-method): Relacy calls it by name
  void after() { model->audit(); }

  // Relacy allocates a suite with malloc, which would not align the cells.
  std::unique_ptr<AnyModel> model = std::make_unique<AnyModel>(*chosen);
};

/// Like rl::simulate, which takes longer to compile for two exhaustive schedulers that cannot
/// finish a model of this size.
template <class Suite>
rl::test_params simulate() {
  using Scheduler = rl::random_scheduler<Suite::params::thread_count>;
  rl::test_params params;
  params.iteration_count = 10'000;  // Each is seeded by its number, so a failure repeats.
  params.execution_depth_limit = 20'000;
  rl::ostringstream failed_at;
  if (rl::run_test<Suite, Scheduler>(params, failed_at, false) != rl::test_result_success) {
    params.initial_state = failed_at.str();
    params.collect_history = true;  // Replays the failure to print its steps.
    rl::run_test<Suite, Scheduler>(params, failed_at, true);
  }
  return params;
}

int check(std::string_view name, std::string_view expected) {
  chosen = std::ranges::find(scenarios, name, &Scenario::name);
  if (chosen == std::end(scenarios)) {
    std::cerr << "usage: hoststream_model SCENARIO [VERDICT]\nscenarios:";
    for (const Scenario& scenario : scenarios) std::cerr << ' ' << scenario.name;
    std::cerr << '\n';
    return 2;
  }
  const rl::test_params params =
      chosen->feed ? simulate<Suite<FeedModel>>() : simulate<Suite<Model>>();
  const std::string_view verdict = rl::test_result_str(params.test_result);
  std::cout << name << ": " << verdict << " at iteration " << params.stop_iteration << ", expected "
            << expected << '\n';
  return verdict == expected ? 0 : 1;
}

}  // namespace

/// The check decides when a tick is over, and when a slice's time is up.
u64 host_nanoseconds() noexcept {
  if (chosen->ticks) return u64{rl::rand(3)} << 20;
  return rl::rand(4) == 0 ? 1'000'000 + 2 * rl::rand(2) : 1'000'000;
}

}  // namespace hoststream::detail

int main(int argc, char** argv) {
  return hoststream::detail::check(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "SUCCESS");
}
