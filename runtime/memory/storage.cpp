#include "memory/storage.hpp"

#include <algorithm>
#include <hoststream/error.hpp>

#include "system/process.hpp"
#include "system/text.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

Signals Storage::signals() const {
  const auto address = reinterpret_cast<u64>(memory_.anchor.on_device);
  return {memory_.anchor.generation | address | (memory_.for_gpu ? handle_for_gpu : 0),
          reinterpret_cast<HostStatus*>(memory_.anchor.host)};
}

void Storage::upload(Anchor& image, Kind kind, Seconds stall_timeout) const {
  const ControlMemory& anchor = memory_.anchor;
  image.identity = identity_of(kind);
  image.status = reinterpret_cast<HostStatus*>(anchor.mapped);
  image.mismatch = &image.status->mismatch;
  image.fork_depth = fork_depth();
  image.partitions = anchor.shape.partitions;
  image.signals = anchor.generation >> signals_generation_shift;

  // Late kernels may be reading the fields that stay, and counting themselves in.
  auto* const bytes = reinterpret_cast<Byte*>(&image);
  const std::size_t from = anchor.generation == 0 ? 0 : offsetof(Anchor, signals);
  if (from != 0) control_queue().copy_words(anchor.on_device, bytes, sizeof image.identity);
  control_queue().copy_words(anchor.on_device + from, bytes + from,
                             anchor.shape.device_bytes - from);
  if (const std::size_t more = memory_.control.shape.device_bytes; more != 0) {
    control_queue().copy_words(memory_.control.on_device, bytes + anchor.shape.device_bytes, more);
  }
  // A short stall_timeout is no reason to fail on a busy GPU.
  const Seconds patience = std::max(stall_timeout, Options{}.stall_timeout);
  control_queue().mark();
  if (await_copies(patience)) return;
  throw Error(
      message("cannot set up a channel or feed: a small copy to the GPU has waited for ",
              time_text(patience),
              ". It is queued behind work that waits for a running kernel; create them before "
              "launching that, or raise CUDA_DEVICE_MAX_CONNECTIONS."));
}

void Storage::send_signals(u64 signals, Word& scratch) const {
  scratch = memory_.anchor.generation >> signals_generation_shift | signals;
  auto* const anchor = reinterpret_cast<Anchor*>(memory_.anchor.on_device);
  control_queue().copy_words(&anchor->signals, &scratch, sizeof scratch);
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
