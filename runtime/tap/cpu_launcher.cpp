#include <stdexcept>

#include "system/text.hpp"
#include "tap/launcher.hpp"
#include "tap/tree_sending.hpp"

namespace hoststream::detail::tap {
namespace {

void require_no_stream(Stream stream) {
  if (stream != resolved<false>(nullptr) && stream != resolved<true>(nullptr)) {
    throw std::logic_error(message("a tap on the CPU backend has no streams; pass 0"));
  }
}

class CpuLauncher final : public Launcher {
 public:
  bool launch(TreeSending& sending, Stream stream) override {
    require_no_stream(stream);
    const SingleThread alone;
    Moments slot{};
    send_tree(sending, Members(alone), &slot);
    return true;
  }

  bool launch(const Sending& sending, Stream stream) override {
    require_no_stream(stream);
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
