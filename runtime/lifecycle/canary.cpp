#include "lifecycle/canary.hpp"

#include <utility>

#include "system/text.hpp"

namespace hoststream::detail {
namespace {

constexpr Seconds between_probes = std::chrono::milliseconds(100);
/// A call can take this long on a busy machine, so a short stall_timeout proves nothing.
constexpr Seconds least_timeout = std::chrono::milliseconds(100);

}  // namespace

bool Canary::wanted() { return environment("HOSTSTREAM_REPORT_BLOCKED_CALLS") != "0"; }

bool Canary::probe_is_due() {
  const std::scoped_lock lock(mutex_);
  if (in_call_ || since_asked_.elapsed() < between_probes) return false;
  since_asked_.restart();
  return true;
}

void Canary::probe(const std::function<void()>& call) {
  std::unique_lock lock(mutex_);
  if (in_call_) return;
  in_call_.emplace();
  reported_ = false;
  lock.unlock();
  call();
  lock.lock();
  in_call_.reset();
}

std::optional<std::string> Canary::find_blocked_call(Seconds timeout) {
  const std::scoped_lock lock(mutex_);
  const Seconds waited = in_call_ ? in_call_->elapsed() : Seconds(0);
  if (waited < std::max(timeout, least_timeout) || std::exchange(reported_, true)) {
    return std::nullopt;
  }
  return message(
      "a CUDA call in this process has waited for ", time_text(waited),
      " beside a channel whose kernel may still be running. These calls wait until every kernel "
      "has ended: cudaFree, cudaFreeHost, cudaDeviceSetLimit, making streams, a kernel's first "
      "launch, and the first use of cuBLAS or PyTorch. Run the kernel under hoststream's Resident, "
      "or stop it first (in a notebook, hoststream.cancel_all()). "
      "HOSTSTREAM_REPORT_BLOCKED_CALLS=0 turns this line off.");
}

}  // namespace hoststream::detail
