#pragma once

#include "stream_demo/settings.hpp"

namespace demo {

/// Prints what matters about this machine, runs a short self-test in both modes, and gives advice.
/// Returns false if a self-test fails.
bool run_doctor(const Settings& settings);

}  // namespace demo
