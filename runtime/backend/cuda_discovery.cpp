// Finds a GPU, describes it, and explains why there is none.
#include <algorithm>
#include <array>
#include <cctype>
#include <hoststream/device.hpp>
#include <stdexcept>

#include "backend/cuda_calls.hpp"
#include "backend/device.hpp"
#include "system/process.hpp"

namespace hoststream {
namespace detail {
namespace {

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

int count_devices() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;

  int driver = 0;
  cudaDriverGetVersion(&driver);
  const std::string otherwise =
      " Without a GPU, use the CPU backend (Backend::cpu; in Python, backend='cpu'; in "
      "hoststream's programs, --backend=cpu).";
  if (driver == 0) {  // CUDA's own text speaks of an old driver, which would mislead.
    cudaGetLastError();
    throw Error(message("no NVIDIA driver was found. Install one, so that nvidia-smi works; start ",
                        "a container with `--gpus all`.", otherwise),
                status);
  }
  if (status == cudaErrorInsufficientDriver) {
    fail(status,
         "the NVIDIA driver runs CUDA " + version_text(driver) + ", but this build needs " +
             version_text(CUDART_VERSION),
         "Update the driver, or build with an older CUDA Toolkit.");
  }
  fail(status, "no usable GPU was found",
       "Check that nvidia-smi lists one, that CUDA_VISIBLE_DEVICES does not hide it, and that "
       "this process was not forked from one that had used CUDA." +
           otherwise);
}

int attribute(cudaDeviceAttr which, int device) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, which, device), "cannot query the GPU");
  return value;
}

bool loads_lazily() {
  constexpr int lazy = 2;  // CU_MODULE_LAZY_LOADING
  int mode = 0;
  return driver_function<int (*)(int*)>("cuModuleGetLoadingMode")(&mode) == 0 && mode == lazy;
}

}  // namespace

std::string why_launches_block() {
  const std::string blocking = environment("CUDA_LAUNCH_BLOCKING");
  if (!blocking.empty() && blocking != "0") return "with CUDA_LAUNCH_BLOCKING=" + blocking;
  return environment("NV_COMPUTE_PROFILER_PERFWORKS_DIR").empty() ? "" : "under Nsight Compute";
}

int find_cuda_device(std::optional<int> wanted) {
  const int count = count_devices();
  int device = wanted.value_or(0);
  if (!wanted) check(cudaGetDevice(&device), "cannot find the current GPU");
  if (device < 0 || device >= count) {
    throw std::invalid_argument(message("device is ", device, "; allowed: 0 to ", count - 1));
  }
  if (attribute(cudaDevAttrComputeCapabilityMajor, device) < 7 ||
      attribute(cudaDevAttrHostRegisterSupported, device) == 0) {
    throw Error(message("GPU ", device, " is too old: it takes compute capability 7.0 or later, ",
                        "and a system that can map host memory"));
  }
  return device;
}

}  // namespace detail

DeviceInfo describe_device(std::optional<int> device) {
  using namespace detail;
  DeviceInfo info;
  info.index = find_cuda_device(device);
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, info.index), "cannot query the GPU");
  info.name = properties.name;
  info.compute_capability = properties.major * 10 + properties.minor;
  info.multiprocessors = properties.multiProcessorCount;
  cudaDriverGetVersion(&info.driver_version);
  cudaRuntimeGetVersion(&info.runtime_version);
  info.host_atomics = attribute(cudaDevAttrHostNativeAtomicSupported, info.index) != 0;
  info.watchdog = attribute(cudaDevAttrKernelExecTimeout, info.index) != 0;
  info.lazy_loading = loads_lazily();
  info.launches_block = why_launches_block();

  std::array<char, 32> address{};
  check(cudaDeviceGetPCIBusId(address.data(), address.size(), info.index), "cannot query the GPU");
  std::ranges::transform(address, address.begin(), [](unsigned char c) { return std::tolower(c); });
  info.pci_address = address.data();
  const std::string folder = "/sys/bus/pci/devices/" + info.pci_address + "/";
  if (const std::string speed = read_system_line(folder + "current_link_speed");
      speed.find("GT/s") != std::string::npos) {
    info.link = speed + " x" + read_system_line(folder + "current_link_width");
  }
  if (const std::string node = read_system_line(folder + "numa_node");
      !node.empty() && node[0] != '-') {
    info.numa_node = std::stoi(node);
  }
  return info;
}

}  // namespace hoststream
