#pragma once

#include <atomic>
#include <hoststream/options.hpp>
#include <string>

#include "support/setup.hpp"

/// Keeps the first stall that a channel reports.
class StallLog {
 public:
  enum Then : unsigned char { carry_on, cancel };

  hoststream::Options watch(hoststream::Options options, Then then) {
    options.stall_timeout = 100ms;
    options.on_stall = [this, then](const hoststream::Stall& stall) {
      if (count == 0) first_ = stall;
      ++count;
      if (then == cancel) stall.cancel();
    };
    return options;
  }

  void expect(hoststream::StallCause cause, const char* advice) const {
    REQUIRE(eventually([&] { return count != 0; }));
    CHECK(first_.cause == cause);
    CHECK(first_.duration >= 100ms);
    CHECK_SAYS(first_.message, advice);
  }

  std::atomic<int> count{0};

 private:
  hoststream::Stall first_;
};
