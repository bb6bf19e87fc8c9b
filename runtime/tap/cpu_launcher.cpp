#include <stdexcept>

#include "system/text.hpp"
#include "tap/launcher.hpp"
#include "tap/sending.hpp"

namespace hoststream::detail::tap {
namespace {

class CpuLauncher final : public Launcher {
 public:
  bool launch(const Sending& sending, Stream stream) override {
    if (stream != resolved<false>(nullptr) && stream != resolved<true>(nullptr)) {
      throw std::logic_error(message("a tap on the CPU backend has no streams; pass 0"));
    }
    const SingleThread alone;
    if (sending.from.bytes <= largest_small_buffer) {
      send_small(sending, Members(alone));
    } else {
      send_large(sending, Members(alone));
    }
    return true;
  }
};

}  // namespace

std::unique_ptr<Launcher> make_cpu_launcher() { return std::make_unique<CpuLauncher>(); }

}  // namespace hoststream::detail::tap
