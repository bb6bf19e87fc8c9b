// An on_stall that throws at about the time when its channel ends.
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <hoststream/channel.hpp>
#include <stdexcept>

#include "support/setup.hpp"

namespace {

/// Collects what the process writes to stderr for as long as it lives.
class CapturedStderr {
 public:
  CapturedStderr() { REQUIRE(dup2(file_, STDERR_FILENO) == STDERR_FILENO); }
  CapturedStderr(const CapturedStderr&) = delete;
  CapturedStderr& operator=(const CapturedStderr&) = delete;
  ~CapturedStderr() {
    dup2(original_, STDERR_FILENO);
    close(original_);
    close(file_);
  }

  [[nodiscard]] bool contains(const char* part) const {
    std::array<char, 4096> text{};
    return pread(file_, text.data(), text.size() - 1, 0) > 0 &&
           std::string(text.data()).find(part) != std::string::npos;
  }

 private:
  int original_ = dup(STDERR_FILENO);
  int file_ = memfd_create("stderr", 0);
};

/// A channel whose one callback stalls, and whose on_stall throws once the test lets it.
struct Stalled {
  Stalled() : channel(options()) {
    channel.subscribe([this](int) { callback_may_return.wait(false); });
    channel.writer().push(1);
    CHECK(eventually([&] { return told.load(); }));
  }
  Stalled(const Stalled&) = delete;
  Stalled& operator=(const Stalled&) = delete;
  ~Stalled() {
    allow(callback_may_return);
    allow(on_stall_may_throw);
  }

  static void allow(std::atomic<bool>& step) {
    step = true;
    step.notify_all();
  }

  hoststream::Options options() {
    return {.mode = under_test().mode,
            .backend = hoststream::Backend::cpu,
            .stall_timeout = 20ms,
            .on_stall = [this](const hoststream::Stall& stall) {
              if (stall.cause != hoststream::StallCause::callback) return;
              told = true;
              on_stall_may_throw.wait(false);
              throw std::runtime_error("the handler gave up");
            }};
  }

  std::atomic<bool> told{false};
  std::atomic<bool> callback_may_return{false};
  std::atomic<bool> on_stall_may_throw{false};
  hoststream::Channel<int> channel;
};

}  // namespace

TEST_SUITE_BEGIN("outcome");

TEST_CASE("an on_stall that throws after finish has returned is printed, and changes nothing") {
  const hoststream::Stats clean{.delivered = 1};
  Stalled stalled;
  Stalled::allow(stalled.callback_may_return);
  // The handler is still running, and finish does not wait for it.
  REQUIRE((stalled.channel.finish_for(10s) == clean));

  bool printed = false;
  {
    const CapturedStderr captured;
    Stalled::allow(stalled.on_stall_may_throw);
    eventually([&] {
      printed = captured.contains("the handler gave up");
      return printed || stalled.channel.stats().failed;
    });
  }
  CHECK(printed);
  CHECK((stalled.channel.stats() == clean));
  CHECK((stalled.channel.finish() == clean));
}

TEST_CASE("an on_stall that throws before the end fails every finish alike") {
  Stalled stalled;
  Stalled::allow(stalled.on_stall_may_throw);
  REQUIRE(eventually([&] { return stalled.channel.stats().failed; }));
  Stalled::allow(stalled.callback_may_return);
  for (int call = 0; call < 2; ++call) {
    CHECK(thrown<std::runtime_error>([&] { stalled.channel.finish(); }) == "the handler gave up");
  }
}

TEST_SUITE_END();
