// Which backend and mode this run of the suite tests, and helpers that need no kernel.
#pragma once

#include <doctest/doctest.h>

#include <chrono>
#include <exception>
#include <hoststream/options.hpp>
#include <string>
#include <thread>
#include <vector>

using namespace std::chrono_literals;

/// `options` with the backend and mode from the command line.
hoststream::Options under_test(hoststream::Options options = {});

inline bool on_cuda() { return under_test().backend == hoststream::Backend::cuda; }
inline bool in_batch_mode() { return under_test().mode == hoststream::Mode::batch; }

/// Set by --light: fewer blocks, for racecheck, which logs every access to shared memory.
bool light_run();

/// A GPU has more threads and pushes faster, so it takes larger numbers to do the same.
template <class T>
T scaled(T gpu, T cpu) {
  return on_cuda() ? gpu : cpu;
}

/// For a test that wrecks its process or needs its own environment. It runs the current test again
/// in a child, checks the outcome and returns false; in that child it returns true.
bool in_own_process(const std::vector<std::string>& environment = {});

/// Waits for a condition, and gives up at a deadline that only a fault would reach.
template <class Condition>
bool eventually(Condition condition) {
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(100us);
  }
  return true;
}

/// The message of the exception of type E that `call` throws.
template <class E, class Call>
std::string thrown(Call call) {
  try {
    call();
  } catch (const E& error) {
    return error.what();
  }
  return "nothing was thrown";
}

#define CHECK_SAYS(text, part) \
  CHECK(doctest::String(std::string(text).c_str()) == doctest::Contains(part))
