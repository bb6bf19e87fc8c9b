// Sends buffers from any stream or graph, with no kernel for you to write. Link hoststream::tap.
#pragma once

#include <hoststream/buffer.hpp>
#include <hoststream/channel.hpp>
#include <hoststream/detail/host/raw_tap.hpp>
#include <hoststream/tap_options.hpp>
#include <vector>

// See channel.hpp.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"

namespace hoststream {

/// One of several buffers that `Tap::send` sends together.
struct BufferPart {
  const void* data;
  std::size_t bytes;
};

/// Carries buffers of any size from CUDA streams and graphs to the host. Any thread may call any
/// member.
///
/// A tap ends as a Channel does, and its destructor also waits for its own sends. A graph with a
/// captured `send` may still be launched afterwards, and then sends nothing.
class Tap : private Channel<Message> {
 public:
  /// Creates the tap and loads its kernels, which waits for any kernel that is running. Throws
  /// std::invalid_argument for a bad option, and Error if the GPU or the memory is missing.
  explicit Tap(const TapOptions& options = {}) : Tap(detail::open_tap(options)) {}

  /// Queues work on `stream` that sends `bytes` bytes from `data` to the host, with `tag` as their
  /// label, and returns without waiting. Work that comes later on the stream may change the source.
  /// The call may be captured in a CUDA graph, and each launch of the graph then sends again. On
  /// the CPU backend, pass 0 as the stream; the calling thread does the copy.
  ///
  /// Throws std::length_error for more than `max_size()` bytes, std::invalid_argument for memory
  /// that the GPU cannot read, and std::logic_error after `close`. While a graph is being captured,
  /// it cannot detect that `data` is ordinary host memory. After a cancel it sends nothing.
  template <bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void send(CUstream_st* stream, const void* data, std::size_t bytes, std::uint64_t tag = 0) {
    detail::send_array(raw(), detail::resolved<PerThread>(stream), {data, bytes}, tag);
  }

  /// Sends up to 1,000 buffers with one launch. They arrive together or not at all, as the parts of
  /// one Buffer. All else is as for a single buffer, and `max_size()` limits their sum.
  template <bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void send(CUstream_st* stream, const std::vector<BufferPart>& parts, std::uint64_t tag = 0) {
    std::vector<detail::ArrayLeaf> leaves;
    leaves.reserve(parts.size());
    for (const BufferPart& part : parts) leaves.push_back({{part.data, part.bytes}});
    detail::send_leaves(raw(), detail::resolved<PerThread>(stream), leaves, tag);
  }

  /// Reads up to 1,000 arrays of any size with one launch, and sends a Summary of each in one
  /// Buffer. It waits for nothing, may be captured, and throws as `send` does.
  template <bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void summarize(CUstream_st* stream, const std::vector<Elements>& arrays, std::uint64_t tag = 0) {
    std::vector<detail::ArrayLeaf> leaves;
    leaves.reserve(arrays.size());
    for (const Elements& one : arrays) leaves.push_back({{one.data, 0, {&one.count, 1}}, one.type});
    detail::send_leaves(raw(), detail::resolved<PerThread>(stream), leaves, tag);
  }

  /// Returns the size of the largest buffer that can be sent, which is 128 bytes less than the
  /// ring.
  [[nodiscard]] std::size_t max_size() const {
    return detail::largest_buffer(detail::Access::raw<const Channel>(*this));
  }

  /// Calls `callback(const Buffer&)` for each buffer, on the tap's thread. Subscribe before the
  /// first `send`. If the callback throws, the tap is cancelled, and the next `send`, `drain` or
  /// `finish` rethrows the exception.
  template <std::invocable<const Buffer&> F>
  void subscribe(F callback, SubscribeOptions options = {}) {
    Channel::subscribe(
        [f = std::move(callback)](Message carrier) mutable {
          const Buffer buffer(carrier);
          f(buffer);
        },
        std::move(options));
  }

  /// Waits for the next buffer on a tap without subscribers, and returns a Lease, which keeps the
  /// buffer valid while it is held. With a timeout of 0 the call never blocks.
  [[nodiscard]] Lease<Buffer> receive(Seconds timeout = forever) {
    return Lease<Buffer>(raw().receive(timeout));
  }

  // These members work as they do on a Channel. Pass them the streams that `send` was given. A
  // tap's Stats count buffers.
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
