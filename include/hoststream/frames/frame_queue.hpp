#pragma once

#include <concepts>
#include <cstdint>
#include <hoststream/detail/host/raw_frames.hpp>
#include <hoststream/frames/texture_options.hpp>
#include <hoststream/frames/view.hpp>

namespace hoststream::frames {

/// What `FrameQueue::submit` hands to a launch. It is valid during that call.
class Frame {
 public:
  Frame(const detail::RawFrameQueue& queue, std::uint64_t number)
      : queue_(queue), number_(number) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  /// Counts from 0.
  [[nodiscard]] std::uint64_t number() const { return number_; }
  /// The cudaTextureObject_t of this frame, or of the one `age` frames earlier, up to
  /// QueueOptions::history. The first frame stands in for those before it.
  [[nodiscard]] unsigned long long texture(int age = 0) const {
    return queue_.texture(number_, age);
  }

 private:
  const detail::RawFrameQueue& queue_;
  std::uint64_t number_;
};

/// Uploads each frame while the kernel works on the one before, on the current device.
///
///     FrameQueue<std::uint8_t> queue({1920, 1080});
///     while (decode_into(queue.staging())) {
///       queue.submit(stream, [&](const Frame& frame) {
///         kernel<<<grid, block, 0, stream>>>(frame.texture(), hits.writer());
///       });
///     }
///
/// T is as for Texture. One thread at a time uses a queue. After the constructor, nothing
/// allocates, frees or synchronizes the device. Like cudaFree, the destructor waits for every
/// running kernel. A moved-from queue throws std::logic_error, and one whose GPU has faulted Error.
template <class T>
class FrameQueue {
 public:
  /// Throws as Texture's constructor does.
  explicit FrameQueue(Extent extent, const QueueOptions& options = {})
      : raw_(detail::format_of<T>(), extent, options) {}

  /// Pinned memory for the next frame, without padding; it holds an earlier frame, or zeros. Fill
  /// it on the host. It is the same until `submit`, and must not be touched after. Waits until its
  /// last upload has ended.
  [[nodiscard]] View<T> staging() { return {static_cast<T*>(raw_.staging()), extent()}; }

  /// Starts the upload, and calls `launch(frame)`, which queues the frame's kernels on `stream`.
  /// They run once the upload has ended. If every slot is in use, it first waits for the oldest.
  template <std::invocable<const Frame&> Launch, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void submit(detail::Stream stream, Launch&& launch) {
    stream = detail::resolved<PerThread>(stream);
    const Frame frame(raw_, raw_.begin_frame(stream));
    try {
      launch(frame);
    } catch (...) {
      raw_.end_frame(stream);  // It may have launched something.
      throw;
    }
    raw_.end_frame(stream);
  }

  /// True if neither `staging` nor `submit` would wait.
  [[nodiscard]] bool ready() { return raw_.ready(); }
  [[nodiscard]] Extent extent() const { return raw_.extent(); }

 private:
  detail::RawFrameQueue raw_;
};

}  // namespace hoststream::frames
