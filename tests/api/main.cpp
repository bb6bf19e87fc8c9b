// Runs the C++ parts, and says in its last line which ones ran.
#include <cstdio>
#include <hoststream/device.hpp>
#include <hoststream/error.hpp>
#include <string>

#include "check.hpp"

namespace {

bool has_gpu() try {
  hoststream::describe_device();
  return true;
} catch (const hoststream::Error&) {
  return false;
}

}  // namespace

int main() {
  const bool gpu = has_gpu();
  std::string passed;
  for (const api::Part& part : api::parts()) {
    if (part.needs_gpu && !gpu) continue;
    try {
      for (const auto run : part.cases) run();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s threw: %s\n", part.name, error.what());
      return 1;
    }
    passed += (passed.empty() ? "" : ", ") + std::string(part.name);
  }
  std::printf("passed: %s; %s\n", passed.c_str(), gpu ? "on a GPU" : "GPU parts skipped: no GPU");
  return passed.empty() ? 1 : 0;
}
