// Stands in for cuda_launcher.cpp in a build without CUDA.
#include <hoststream/error.hpp>

#include "system/text.hpp"
#include "tap/launcher.hpp"

namespace hoststream::detail::tap {

std::unique_ptr<Launcher> make_cuda_launcher(int /*device*/) {
  throw Error(message("this build has no CUDA backend"));
}

void launch_nothing(Stream /*stream*/) {}

}  // namespace hoststream::detail::tap
