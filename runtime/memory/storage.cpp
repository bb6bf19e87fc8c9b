#include "memory/storage.hpp"

#include <algorithm>
#include <hoststream/error.hpp>

#include "system/text.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

Signals Storage::own_signals(unsigned short poll_microseconds) const {
  return {reinterpret_cast<Anchor*>(memory_.anchor),
          reinterpret_cast<HostStatus*>(memory_.control.host),
          reinterpret_cast<HostStatus*>(memory_.control.mapped), poll_microseconds};
}

void Storage::upload(Byte* image, std::size_t control_bytes, Seconds stall_timeout) const {
  // A short stall_timeout is no reason to fail on a busy GPU.
  const Seconds patience = std::max(stall_timeout, Options{}.stall_timeout);
  control_queue().copy_words(memory_.anchor, image, line_bytes);
  control_queue().copy_words(memory_.control.on_device, image + line_bytes, control_bytes);
  control_queue().mark();
  if (await_copies(patience)) return;
  throw Error(
      message("cannot set up a channel or feed: a small copy to the GPU has waited for ",
              time_text(patience),
              ". It is queued behind work that waits for a running kernel; create them before "
              "launching that, or raise CUDA_DEVICE_MAX_CONNECTIONS."));
}

void Storage::send_signals(u64 signals, Word& scratch) const {
  scratch = signals;
  control_queue().copy_words(&own_signals(0).anchor->signals, &scratch, sizeof scratch);
}

bool Storage::await_copies(Seconds patience) const {
  const Stopwatch waited;
  const auto idle = [](const auto& queue) { return queue->idle(); };
  for (Waiter waiter; !std::ranges::all_of(memory_.rings->queues, idle); waiter.pause()) {
    if (waited.elapsed() >= patience) return false;
  }
  return true;
}

}  // namespace hoststream::detail
