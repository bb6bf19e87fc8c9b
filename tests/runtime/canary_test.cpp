// The report of a CUDA call that waits for a kernel, with a device whose calls block on demand.
#include <list>

#include "lifecycle/core.hpp"
#include "runtime/fakes.hpp"
#include "support/captured_stderr.hpp"
#include "support/setup.hpp"

using namespace hoststream;
using namespace hoststream::detail;

namespace {

struct Probed {
  Probed() = default;
  Probed(const Probed&) = delete;
  Probed& operator=(const Probed&) = delete;
  ~Probed() {
    block_calls(false);
    for (const auto& core : cores) core->lifecycle().request(Request::cancel), core->shut_down();
  }

  Core& add_channel() {
    Settings settings("a channel", Backend::cpu, std::nullopt, 50ms,
                      [this](const Stall&) { ++stalls; });
    settings.pool = &pool;
    const auto port = std::make_shared<FakePort>();
    port->has_consumer = false;
    Core& core = *cores.emplace_back(std::make_shared<Core>(settings));
    core.start(port, [] {});
    return core;
  }
  void block_calls(bool blocked) {
    device.blocks_calls = blocked;
    device.blocks_calls.notify_all();
  }
  [[nodiscard]] auto lines() const { return std::ranges::count(captured.text(), '\n'); }
  /// Waits until the watchdogs have had time for several probes and a report.
  static void let_watchdogs_look() { std::this_thread::sleep_for(400ms); }

  static Pool& new_pool() {
    static auto& kept = *new std::list<Pool>;  // As the library's are.
    return kept.emplace_back(std::make_unique<FakeDevice>());
  }

  const CapturedStderr captured;
  Pool& pool = new_pool();
  FakeDevice& device = static_cast<FakeDevice&>(pool.device());
  std::vector<std::shared_ptr<Core>> cores;
  std::atomic<int> stalls{0};
};

}  // namespace

TEST_SUITE_BEGIN("lifecycle");

TEST_CASE_FIXTURE(Probed, "each blocked call gets one line for all channels, and no on_stall") {
  for (int i = 0; i < 5; ++i) add_channel().lifecycle().open();
  for (int call = 1; call <= 2; ++call) {
    const int before = device.probes;
    REQUIRE(eventually([&] { return device.probes >= before + 2; }));
    CHECK(lines() == call - 1);
    block_calls(true);
    CHECK(eventually([&] { return lines() == call; }));
    let_watchdogs_look();
    CHECK(lines() == call);
    block_calls(false);
  }
  for (const char* word : {"cudaFree", "first launch", "Resident", "REPORT_BLOCKED_CALLS=0"}) {
    CHECK_SAYS(captured.text(), word);
  }
  CHECK(stalls == 0);
}

TEST_CASE_FIXTURE(Probed, "a channel whose kernel cannot be running makes no probe") {
  add_channel();
  Core& ended = add_channel();
  device.work_done = true;
  ended.close({});
  REQUIRE(eventually([&] { return ended.lifecycle().reached(Phase::ended); }));
  const int before = device.probes;
  let_watchdogs_look();
  CHECK(device.probes == before);
}

TEST_CASE_FIXTURE(Probed, "a blocked probe holds up neither the end nor the destructor") {
  block_calls(true);
  Core& core = add_channel();
  core.lifecycle().open();
  REQUIRE(eventually([&] { return device.probes == 1; }));
  device.work_done = true;
  core.close({});
  CHECK(eventually([&] { return core.lifecycle().reached(Phase::ended); }));
  CHECK(core.shut_down());
}

TEST_CASE_FIXTURE(Probed, "the environment turns the probes off") {
  if (!in_own_process({"HOSTSTREAM_REPORT_BLOCKED_CALLS=0"})) return;
  add_channel().lifecycle().open();
  let_watchdogs_look();
  CHECK(device.probes == 0);
}

TEST_SUITE_END();
