#include "stream_demo/doctor.hpp"

#include <cstdlib>
#include <hoststream/device.hpp>
#include <hoststream/error.hpp>
#include <hoststream/version.hpp>
#include <thread>
#include <vector>

#include "common/process.hpp"
#include "stream_demo/summary.hpp"

namespace demo {
namespace {

using Advice = std::vector<std::string>;

void row(std::string label, const std::string& value) {
  label.resize(30, ' ');
  app::write_stdout(label + value + "\n");
}

std::string dotted(int major, int minor) {
  return std::to_string(major) + "." + std::to_string(minor);
}

std::string cuda_version(int version) {
  return "CUDA " + dotted(version / 1000, version % 1000 / 10);
}

void examine_device(Advice& advice) {
  hoststream::DeviceInfo gpu;
  try {
    gpu = hoststream::describe_device();
  } catch (const hoststream::Error& error) {
    row("device", "none");
    advice.push_back("There is no GPU to use: " + app::reason(error));
    return;
  }
  row("device", gpu.name + ", compute capability " +
                    dotted(gpu.compute_capability / 10, gpu.compute_capability % 10) + ", " +
                    std::to_string(gpu.multiprocessors) + " multiprocessors");
  row("driver",
      cuda_version(gpu.driver_version) + "; built with " + cuda_version(gpu.runtime_version));
  row("link", (gpu.link.empty() ? "speed unknown" : gpu.link) + ", at " + gpu.pci_address);
  row("NUMA node", gpu.numa_node ? std::to_string(*gpu.numa_node) + "; rings and pollers go there"
                                 : "none reported");
  row("host atomics", gpu.host_atomics ? "yes; not needed" : "no; not needed");
  row("watchdog", gpu.watchdog ? "on" : "off");
  row("loading mode", gpu.lazy_loading ? "lazy" : "eager");
  row("launches", gpu.launches_block.empty() ? "asynchronous" : "block " + gpu.launches_block);
  if (!gpu.launches_block.empty()) {
    advice.push_back(
        "Launches block " + gpu.launches_block +
        ". Batch mode is refused, receive must run on another thread than the launch, and a feed "
        "must be closed before it. Run ncu with --replay-mode application.");
  }
  if (gpu.watchdog) {
    advice.emplace_back(
        "This GPU drives a display, so its driver kills kernels after a few seconds. Keep launches "
        "short, or run a long kernel under a hoststream::Resident.");
  }
  if (gpu.lazy_loading) {
    advice.emplace_back(
        "A kernel's first launch waits for resident kernels. Call hoststream::preload on it first, "
        "or set CUDA_MODULE_LOADING=EAGER.");
  }
  if (gpu.compute_capability < 90) {
    advice.emplace_back(
        "Before compute capability 9.0 there is no bulk copy, so BufferedWriter is slower when few "
        "lanes push.");
  }
}

std::string variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing sets any
  row(name, value != nullptr ? value : "not set");
  return value != nullptr ? value : "";
}

void examine_environment(Advice& advice) {
  variable("CUDA_VISIBLE_DEVICES");
  variable("CUDA_MODULE_LOADING");
  variable("CUDA_LAUNCH_BLOCKING");
  if (variable("CUDA_DEVICE_MAX_CONNECTIONS") == "1") {
    advice.emplace_back(
        "With CUDA_DEVICE_MAX_CONNECTIONS=1, one copy queued behind the kernel stalls batch mode. "
        "Unset it, or use zero-copy mode.");
  }
}

bool self_test(hoststream::Backend backend, hoststream::Mode mode) {
  const std::string label = "self-test, " + std::string(to_string(mode));
  try {
    Settings settings{.channel = {.mode = mode, .backend = backend, .capacity_bytes = 1 << 20},
                      .count = 4'000'000};
    settings.channel.on_stall = [](const hoststream::Stall& stall) {
      throw std::runtime_error(stall.message);
    };
    const Summary summary = run_sequence(settings);
    if (summary.failure) std::rethrow_exception(summary.failure);
    if (!summary.problem.empty()) throw std::runtime_error(summary.problem);
    row(label, "passed on the " + std::string(to_string(backend)) +
                   " backend: " + std::to_string(summary.stats.delivered) + " values verified");
    return true;
  } catch (const std::runtime_error& error) {
    row(label, "FAILED: " + app::reason(error));
    return false;
  }
}

}  // namespace

bool run_doctor(const Settings& settings) {
  Advice advice;
  row("hoststream", HOSTSTREAM_VERSION);
  row("CPUs", std::to_string(std::thread::hardware_concurrency()));
  examine_device(advice);
  examine_environment(advice);
  const bool zerocopy = self_test(settings.channel.backend, hoststream::Mode::zerocopy);
  const bool batch = self_test(settings.channel.backend, hoststream::Mode::batch);

  app::write_stdout(advice.empty() ? "\nNo advice: nothing here gets in the way.\n"
                                   : "\nAdvice:\n");
  for (const std::string& item : advice) app::write_stdout("- " + item + "\n");
  return zerocopy && batch;
}

}  // namespace demo
