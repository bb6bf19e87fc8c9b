// Buffers from any stream or graph, with no kernel of the user's. Link hoststream::tap.
#pragma once

#include <hoststream/buffer.hpp>
#include <hoststream/channel.hpp>
#include <hoststream/detail/host/raw_tap.hpp>
#include <hoststream/tap_options.hpp>

// See channel.hpp.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"

namespace hoststream {

/// Carries buffers of any size from CUDA streams and graphs to the host. Any thread may call any
/// member. The destructor cancels and waits for a running callback, but never for the GPU, and a
/// graph that is launched afterwards sends nothing.
class Tap : private Channel<Message> {
 public:
  /// Loads the tap's kernels, which waits for any kernel that is running. Throws
  /// std::invalid_argument for a bad option, and Error if the GPU or the memory is missing.
  explicit Tap(const TapOptions& options = {}) : Tap(detail::open_tap(options)) {}

  /// Puts a copy of `bytes` bytes from `data` on `stream`, and returns without waiting. Once the
  /// stream has passed it, the source may change. It may be captured, and each launch of the graph
  /// then sends again. On the CPU backend the stream is 0, and the calling thread does the copy.
  ///
  /// Throws std::length_error for more than `max_size()`, std::invalid_argument for memory that the
  /// GPU cannot read, and std::logic_error after `close`. Under capture, ordinary host memory is
  /// not noticed. After a cancel it sends nothing.
  template <bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void send(CUstream_st* stream, const void* data, std::size_t bytes, std::uint64_t tag = 0) {
    detail::send_array(raw(), detail::resolved<PerThread>(stream), {data, bytes}, tag);
  }

  /// The largest buffer, which is 128 bytes less than the ring.
  [[nodiscard]] std::size_t max_size() const {
    return detail::largest_buffer(detail::Access::raw<const Channel>(*this));
  }

  /// Calls `callback(const Buffer&)` for each buffer, on the tap's thread. Subscribe before the
  /// first `send`. If it throws, the tap is cancelled, and `drain` and `finish` rethrow.
  template <std::invocable<const Buffer&> F>
  void subscribe(F callback, SubscribeOptions options = {}) {
    Channel::subscribe(
        [f = std::move(callback)](Message carrier) mutable {
          const Buffer buffer(carrier);
          f(buffer);
        },
        std::move(options));
  }

  /// Pulls the next buffer from a tap without subscribers. With a timeout of 0 it never blocks.
  [[nodiscard]] Lease<Buffer> receive(Seconds timeout = forever) {
    return Lease<Buffer>(raw().receive(timeout));
  }

  // These do what they do for a channel, with the streams that `send` was given. Stats count
  // buffers.
  using Channel::cancel;
  using Channel::close;
  using Channel::drain;
  using Channel::drain_for;
  using Channel::fd;
  using Channel::finish;
  using Channel::finish_for;
  using Channel::stats;

 private:
  friend struct detail::Access;

  explicit Tap(detail::RawChannel raw) : Channel(detail::Access::around<Channel>(std::move(raw))) {}
  detail::RawChannel& raw() { return detail::Access::raw<Channel>(*this); }
};

}  // namespace hoststream

#pragma GCC diagnostic pop
