#include "memory/tenant.hpp"

#include <algorithm>
#include <hoststream/error.hpp>

#include "system/text.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

void Tenant::upload_cells(void* to, void* image, std::size_t bytes, Seconds stall_timeout) {
  // A short stall_timeout is no reason to fail on a busy GPU.
  const Seconds patience = std::max(stall_timeout, Options{}.stall_timeout);
  queue(0).copy_words(to, image, bytes);
  mark_copies();
  if (await_copies(patience)) return;
  throw Error(
      message("cannot set up a channel or feed: a small copy to the GPU has waited for ",
              time_text(patience),
              ". It is queued behind work that waits for a running kernel; create them before "
              "launching that, or raise CUDA_DEVICE_MAX_CONNECTIONS."));
}

void Tenant::mark_copies() {
  marks_.clear();
  for (const auto& queue : memory_->queues) marks_.push_back(queue->mark());
}

bool Tenant::await_copies(Seconds patience) const {
  Doorbell never_rung;
  Waiter waiter(never_rung);
  const Stopwatch waited;
  for (u32 i = 0; i < marks_.size(); ++i) {
    while (!queue(i).reached(marks_[i])) {
      if (waited.elapsed() >= patience) return false;
      waiter.pause();
    }
  }
  return true;
}

}  // namespace hoststream::detail
