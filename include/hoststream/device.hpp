#pragma once

#include <optional>
#include <string>

namespace hoststream {

/// What matters about a GPU for streaming from it. Fields are only ever appended.
struct DeviceInfo {
  int index = 0;
  std::string name;
  int compute_capability = 0;  ///< 90 for 9.0.
  int multiprocessors = 0;
  int driver_version = 0;  ///< The newest CUDA that the driver runs; 13000 for 13.0.
  int runtime_version = 0;
  std::string pci_address;
  std::string link;              ///< Such as "32.0 GT/s PCIe x16"; empty if the system hides it.
  std::optional<int> numa_node;  ///< The node nearest to the GPU, if the system names one.
  bool host_atomics = false;     ///< Whether the link carries atomics; hoststream needs none.
  bool watchdog = false;         ///< Whether the driver kills long kernels, as on a display GPU.
  bool lazy_loading = false;     ///< Whether kernels are loaded at their first launch.
  /// Why a launch returns only at its kernel's end, such as "under Nsight Compute"; else empty.
  std::string launches_block;
};

/// Describes a CUDA device; by default the calling thread's current one. If there is none that the
/// CUDA backend can use, it throws the Error that a Channel would, which says why.
DeviceInfo describe_device(std::optional<int> device = std::nullopt);

namespace detail {
/// The multiprocessors of the calling thread's context. A green context has only some of the GPU's.
int usable_multiprocessors();
}  // namespace detail

}  // namespace hoststream
