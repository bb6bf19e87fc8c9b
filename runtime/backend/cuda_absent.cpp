// Stands in for the CUDA backend in a build without the CUDA Toolkit.
#include <hoststream/device.hpp>
#include <hoststream/error.hpp>

#include "backend/device.hpp"
#include "system/text.hpp"

namespace hoststream {
namespace {

[[noreturn]] void refuse() {
  throw Error(detail::message(
      "this build has only the CPU backend, because it was made without the CUDA Toolkit. Install "
      "the Toolkit (12 or later), put nvcc on PATH and build again, or use the CPU backend."));
}

}  // namespace

DeviceInfo describe_device(std::optional<int> /*device*/) { refuse(); }
int detail::find_cuda_device(std::optional<int> /*wanted*/) { refuse(); }
std::string detail::why_launches_block() { return ""; }
detail::CudaContext detail::find_cuda_context(int /*device*/) { refuse(); }
int detail::usable_multiprocessors() { refuse(); }
std::unique_ptr<detail::Device> detail::open_cuda_device(const CudaContext& /*context*/) {
  refuse();
}

}  // namespace hoststream
