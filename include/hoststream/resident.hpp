// Keeps a kernel running without making other CUDA calls wait for ever. It needs no CUDA header.
#pragma once

#include <chrono>
#include <concepts>
#include <hoststream/channel.hpp>
#include <hoststream/detail/host/raw_resident.hpp>
#include <memory>
#include <utility>

// See channel.hpp.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"

namespace hoststream {

/// How a Resident is set up. Fields are only ever appended.
struct SliceOptions {
  /// How long the kernel runs before it is told to leave: 100 microseconds to 1 second. That is
  /// about the longest that another CUDA call has to wait for it.
  Seconds slice = std::chrono::milliseconds(2);
};

/// Runs a kernel in short slices, and launches it again after each. Calls such as cudaFree, which
/// wait until no kernel runs, then wait only for the end of a slice.
///
///     hoststream::Resident service(bars, [&](cudaStream_t stream) {
///       aggregate<<<blocks, 256, 0, stream>>>(ticks.reader(), bars.writer(), state);
///     });
///
/// At the end of a slice, the reads of the channel's feeds and the channel's `stop_requested` tell
/// the kernel to leave, and `paused` tells it that it will be back. So it must keep its state in
/// device memory. After a stop, or once all feeds are closed and read, there is one last launch in
/// which `paused` is false. No launch follows a cancel, a failure, or a launch that has returned
/// without being told to. The channel then ends, so its `finish` needs no stream.
///
/// The destructor closes the channel's feeds, or requests a stop if there are none, and waits for
/// the last launch. If no record is read or delivered for two seconds and two slices, the
/// destructor fails the channel and waits no longer.
class Resident {
 public:
  /// With CUDA, this calls `launch(stream)` once, captures what it puts on that stream, and replays
  /// that for each slice. The first slice follows the work now queued on the default stream. On the
  /// CPU backend, a library thread calls `launch(nullptr)` for each slice, and it returns when the
  /// slice is over. If `launch` throws or its launch fails, the channel fails.
  ///
  /// Throws std::invalid_argument for a bad option, and std::logic_error if the channel is closed
  /// or has had a Resident. Subscribe before this.
  template <class T, std::invocable<CUstream_st*> F>
  Resident(Channel<T>& channel, F launch, const SliceOptions& options = {})
      : raw_(
            detail::Access::raw(channel),
            [f = std::make_shared<F>(std::move(launch))](CUstream_st* stream) { (*f)(stream); },
            options.slice) {}

 private:
  detail::RawResident raw_;
};

}  // namespace hoststream

#pragma GCC diagnostic pop
