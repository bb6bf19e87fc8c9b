// The lifecycle, the supervisor and the watchdog, stepped by hand: with no channel and no thread.
#include <stdexcept>

#include "lifecycle/supervisor.hpp"
#include "lifecycle/watchdog.hpp"
#include "runtime/fakes.hpp"
#include "support/setup.hpp"

using namespace hoststream;
using namespace hoststream::detail;

namespace {

struct Fixture {
  Fixture() { lifecycle.add(port); }

  [[nodiscard]] bool is_in(Phase phase) const {
    const auto next = static_cast<Phase>(static_cast<int>(phase) + 1);
    return lifecycle.reached(phase) && (phase == Phase::ended || !lifecycle.reached(next));
  }
  [[nodiscard]] std::string failure() const {
    return thrown<std::exception>([&] { lifecycle.rethrow(); });
  }

  Lifecycle lifecycle;
  std::shared_ptr<FakePort> port = std::make_shared<FakePort>();
  FakeDevice device;
  Supervisor supervisor{lifecycle, device};
  Watchdog watchdog{lifecycle, 2s};
};

std::exception_ptr error(const char* text) { return std::make_exception_ptr(Error(text)); }

}  // namespace

TEST_SUITE_BEGIN("lifecycle");

TEST_CASE_FIXTURE(Fixture, "the phases follow each other, and never go back") {
  CHECK(is_in(Phase::set_up));
  lifecycle.open();
  CHECK(is_in(Phase::open));
  lifecycle.close();
  lifecycle.open();
  CHECK(is_in(Phase::closed));
  CHECK(port->status.requests == 0);
  lifecycle.end_production();
  CHECK(is_in(Phase::producers_done));
  CHECK(port->status.requests == request_bits);
  CHECK_FALSE(lifecycle.cancelled());
  lifecycle.end();
  lifecycle.close();
  CHECK(is_in(Phase::ended));
}

TEST_CASE_FIXTURE(Fixture,
                  "a request reaches the kernels, is never taken back, and ends no phase") {
  lifecycle.open();
  lifecycle.request(Request::stop);
  CHECK(port->status.requests == stop_bit);
  CHECK_FALSE(lifecycle.stats().cancelled);
  lifecycle.request(Request::cancel);
  lifecycle.request(Request::stop);
  CHECK(port->status.requests == request_bits);
  CHECK(lifecycle.stats().cancelled);
  CHECK(is_in(Phase::open));
}

TEST_CASE_FIXTURE(Fixture, "a fault during the set-up lets users go on subscribing") {
  lifecycle.fault(error("fault"));
  CHECK(is_in(Phase::set_up));
  CHECK(lifecycle.kernels_gone());
  lifecycle.open();
  CHECK(is_in(Phase::producers_done));
  CHECK(lifecycle.stats() == Stats{.exact = false, .failed = true});
}

TEST_CASE_FIXTURE(Fixture, "the first failure is the one that counts") {
  lifecycle.fail(error("first"));
  CHECK_FALSE(lifecycle.cancelled());
  lifecycle.call_user([] { throw std::range_error("second"); });
  CHECK(lifecycle.cancelled());
  CHECK(failure() == "first");
}

TEST_CASE_FIXTURE(Fixture, "nothing changes a frozen outcome") {
  port->delivered = 5;
  lifecycle.end();
  lifecycle.freeze();
  port->delivered = 6;
  lifecycle.fault(error("fault"));
  CHECK_FALSE(lifecycle.abort(error("late"), Lifecycle::inexact));
  lifecycle.freeze();
  CHECK(lifecycle.outcome() == Stats{.delivered = 5});
  CHECK(lifecycle.stats() == Stats{.delivered = 6});
  CHECK_NOTHROW(lifecycle.rethrow());
}

TEST_CASE_FIXTURE(Fixture, "an audit may fail an ended lifecycle, but cannot hold it up for ever") {
  CHECK_FALSE(lifecycle.outcome().has_value());
  lifecycle.end();
  CHECK(lifecycle.fail(error("audit")));
  CHECK(eventually([&] { return lifecycle.outcome() == Stats{.failed = true}; }));
}

TEST_CASE_FIXTURE(Fixture, "an owner that delivers nothing ends with its kernels") {
  port->has_consumer = false;
  lifecycle.open();
  SUBCASE("as they should") { lifecycle.end_production(); }
  SUBCASE("by a fault") { lifecycle.fault(error("fault")); }
  CHECK(is_in(Phase::ended));
  CHECK(lifecycle.outcome().has_value());
}

TEST_CASE_FIXTURE(Fixture, "no user code starts once the owner is being destroyed") {
  int running = 0;
  lifecycle.call_user([&] { running += lifecycle.running_user_code(); });
  lifecycle.request(Request::abandon);
  lifecycle.call_user([&] { running += 10; });
  CHECK(running == 1);
  CHECK(lifecycle.running_user_code() == 0);
}

TEST_CASE_FIXTURE(Fixture, "spent ports are let go, and the others hear of the kernels' end") {
  const auto kept = std::make_shared<FakePort>();
  const auto spent = std::make_shared<FakePort>();
  lifecycle.add(spent);
  lifecycle.add(kept);
  port->is_spent = spent->is_spent = true;
  lifecycle.drop_spent_ports();
  lifecycle.end_production();
  CHECK(spent.use_count() == 1);
  CHECK(kept->told_of_end == 1);
  CHECK(port->told_of_end == 1);
}

TEST_CASE_FIXTURE(Fixture, "the supervisor waits for the close, and then for the work") {
  lifecycle.open();
  CHECK(supervisor.step() == Supervisor::while_open);
  CHECK(supervisor.step(1s) == 1s);
  supervisor.close({nullptr});
  CHECK(supervisor.step() == 1ms);
  CHECK(is_in(Phase::closed));
  device.work_done = true;
  supervisor.step();
  CHECK(is_in(Phase::producers_done));
  CHECK(supervisor.step() == forever);
  CHECK(port->told_of_end == 1);
}

TEST_CASE_FIXTURE(Fixture, "the supervisor notices a fault, or a mistake, without a close") {
  lifecycle.open();
  SUBCASE("a fault") {
    device.faulted = true;
    supervisor.step();
    CHECK(is_in(Phase::producers_done));
    CHECK(failure() == "the device has faulted");
  }
  SUBCASE("a mistake") {
    port->status.misuse = static_cast<u64>(Misuse::stage_not_shared);
    supervisor.step();
    CHECK(is_in(Phase::open));
    CHECK(lifecycle.cancelled());
    CHECK_SAYS(failure(), "__shared__");
  }
}

TEST_CASE_FIXTURE(Fixture, "the watchdog reports a stall once, and again only after progress") {
  const auto next_report = [&] { return watchdog.step(1s).value_or(Stall{}).message; };
  port->samples[0] = port->samples[1] = {StallCause::lease, {1}};
  for (int round = 0; round < 2; ++round) {
    CHECK(next_report().empty());
    CHECK(next_report().empty());
    CHECK(next_report() == "hoststream: part 0 has made no progress for 2 s: advice");
    for (int later = 0; later < 5; ++later) CHECK(next_report().empty());
    port->samples[0] = port->samples[1] = {StallCause::lease, {2}};
  }
}

TEST_CASE_FIXTURE(Fixture, "the watchdog reports neither work that moves nor a lack of work") {
  for (u64 step = 0; step < 10; ++step) {
    port->samples[0] = {StallCause::callback, {step}};
    CHECK_FALSE(watchdog.step(1h).has_value());
  }
}

TEST_CASE_FIXTURE(Fixture, "cudaStreamPerThread is another stream on each thread") {
  const Streams own{resolved<true>(nullptr)};
  const Streams both{resolved<true>(nullptr), resolved<false>(nullptr)};
  lifecycle.open();
  supervisor.close(both);
  supervisor.close(own);
  std::jthread([&] {
    supervisor.close({resolved<false>(nullptr)});
    CHECK_SAYS(thrown<std::logic_error>([&] { supervisor.close(own); }), "cudaStreamPerThread");
  }).join();
}

TEST_SUITE_END();
