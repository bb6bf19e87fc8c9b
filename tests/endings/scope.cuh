// What the tests of endings share.
#pragma once

#include <sys/wait.h>

#include <csignal>
#include <hoststream/feed.hpp>
#include <hoststream/log.hpp>
#include <hoststream/tap.hpp>

#include "support/captured_stderr.hpp"
#include "support/samples.cuh"

namespace endings {

inline constexpr u32 many = 1000;

/// Puts a body on the default stream, as most programs do. On the CPU backend, it runs to its end.
template <class Body>
void launch(Body body) {
  launch_on(nullptr, Grid{}, body);
}

/// Keeps a kernel from having ended by the time that the host goes on.
HOSTSTREAM_HOST_DEVICE inline void dawdle() { hoststream::detail::pause_in_full(20'000'000); }

struct PushMany {
  Writer<u32> out;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    dawdle();
    for (u32 i = 0; i < many; ++i) out.push(i);
  }
};

struct LogMany {
  hoststream::Logger logger;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    dawdle();
    for (u32 i = 0; i < many; ++i) HOSTSTREAM_PRINTF(logger, "line %u\n", i);
  }
};

/// Waits for a flag, whatever the channel says.
struct Stubborn {
  Flag leave;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const { leave.await(); }
};

inline std::size_t lines_in(const std::string& text) { return std::ranges::count(text, '\n'); }

}  // namespace endings
