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

/// How a Resident is set up. Later releases only append fields.
struct SliceOptions {
  /// How long each launch runs before the kernel is told to leave, from 100 microseconds to 1
  /// second. That is about the longest that another CUDA call has to wait for the kernel.
  Seconds slice = std::chrono::milliseconds(2);
};

/// Keeps a kernel going as a series of short launches, which are called slices. Calls such as
/// cudaFree wait until no kernel runs, so they hang beside a kernel that never leaves. Beside a
/// Resident, they wait only for the end of a slice.
///
///     hoststream::Resident service(bars, [&](cudaStream_t stream) {
///       aggregate<<<blocks, 256, 0, stream>>>(ticks.reader(), bars.writer(), state);
///     });
///
/// At the end of a slice, `Writer::stop_requested` and the reads of the channel's feeds tell the
/// kernel to leave, and `paused` tells it that it will be launched again. So the kernel must keep
/// its state in device memory. After a stop, or once all feeds are closed and read, there is one
/// last launch, in which `paused` is false. No launch follows a cancel, a failure, or a launch that
/// has returned without being told to. The channel ends after the last launch, so its `finish`
/// needs no stream.
///
/// The destructor closes the channel's feeds, or requests a stop if there are none, and waits for
/// the last launch. If no record is read or delivered for `stall_timeout`, but at least two
/// seconds, and two slices, the destructor fails the channel and waits no longer.
class Resident {
 public:
  /// Starts the kernel. With CUDA, this calls `launch(stream)` once, captures what that puts on the
  /// stream as a graph, and replays the graph for each slice. The first slice follows the work now
  /// queued on the default stream. On the CPU backend, a library thread calls `launch(nullptr)` for
  /// each slice, and `launch` must return when the slice is over. If `launch` throws, or the kernel
  /// cannot be launched, the channel fails.
  ///
  /// Throws std::invalid_argument for a bad option, and std::logic_error if the channel is closed
  /// or has had a Resident before. Subscribe to the channel before you call this.
  template <class T, std::invocable<CUstream_st*> F>
  [[nodiscard]] Resident(Channel<T>& channel, F launch, const SliceOptions& options = {})
      : raw_(
            detail::Access::raw(channel),
            [f = std::make_shared<F>(std::move(launch))](CUstream_st* stream) { (*f)(stream); },
            options.slice) {}

 private:
  detail::RawResident raw_;
};

}  // namespace hoststream

#pragma GCC diagnostic pop
