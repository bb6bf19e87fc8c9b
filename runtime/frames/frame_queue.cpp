// Frame n lies in staging buffer n % slots and in texture n % (slots + history). Two events say
// when its upload and its kernels have ended, and so when each of those may be used again.
#include <algorithm>
#include <stdexcept>
#include <vector>

#include "backend/cuda_calls.hpp"
#include "frames/geometry.hpp"
#include "memory/blocks.hpp"
#include "memory/pool.hpp"

namespace hoststream::detail {

class RawFrameQueue::Parts {
 public:
  Parts(TexelFormat format, frames::Extent size, const frames::QueueOptions& options)
      : extent(size), texel_bytes_(format.bytes()), history_(options.history) {
    check_queue(options);
    for (int i = 0; i < options.slots + options.history; ++i) {
      textures_.emplace_back(format, extent, options.texture);
    }
    device_ = current_device();
    const CallScope scope(device_);
    copy_stream_ = make_stream();
    std::generate_n(std::back_inserter(worked_), textures_.size(), make_event);
    std::generate_n(std::back_inserter(uploaded_), options.slots, make_event);
    Device& pinner = Pool::of(find_cuda_device(std::nullopt)).device();
    for (int i = 0; i < options.slots; ++i) {
      staging_.push_back(Pool::making_room(
          [&] { return std::make_unique<PinnedBlock>(pinner, extent.size() * texel_bytes_); }));
    }
  }

  bool ready() {
    const CallScope scope(device_);
    bool all = finished(cudaEventQuery(uploaded()));
    for_each_user_of_next_texture(
        [&](cudaEvent_t worked) { all &= finished(cudaEventQuery(worked)); });
    return all;
  }

  void* staging() {
    refuse_within_launch();
    if (!staged_) {
      const CallScope scope(device_);
      finished(cudaEventSynchronize(uploaded()));
      staged_ = true;
    }
    return staging_[next_ % staging_.size()]->host();
  }

  std::uint64_t begin_frame(Stream stream) {
    refuse_within_launch();
    if (!staged_)
      throw std::logic_error(message("submit needs a frame: fill staging() before each"));
    const CallScope scope(device_);
    refuse_capture(stream,
                   "cannot submit a frame to a stream during its graph capture. Launch the graph "
                   "inside submit.");
    // The host waits, not the copy stream: a copy that is queued behind a kernel can hold up the
    // copies of a batch-mode channel, for which that kernel waits.
    for_each_user_of_next_texture(
        [](cudaEvent_t worked) { finished(cudaEventSynchronize(worked)); });
    copy_elements(textures_[next_ % textures_.size()].side(), {.data = staging()}, texel_bytes_,
                  copy_stream_.get());
    finished(cudaEventRecord(uploaded(), copy_stream_.get()));
    check(cudaStreamWaitEvent(stream, uploaded()), "cannot make the stream wait for a frame");
    staged_ = false;
    launching_ = true;
    return next_;
  }

  [[nodiscard]] unsigned long long texture(std::uint64_t frame, int age) const {
    if (age < 0 || age > history_) {
      throw std::invalid_argument(
          message("age is ", age, "; allowed: 0 to ", history_, " (history)"));
    }
    return textures_[(frame - std::min<std::uint64_t>(frame, age)) % textures_.size()].object();
  }

  void end_frame(Stream stream) {
    launching_ = false;
    const CallScope scope(device_);
    finished(cudaEventRecord(worked_[next_++ % worked_.size()].get(), stream));
  }

  const frames::Extent extent;

 private:
  [[nodiscard]] cudaEvent_t uploaded() const { return uploaded_[next_ % uploaded_.size()].get(); }

  /// Those are the frame that lay there, and the frames that had it as history. They may have been
  /// on different streams. An event that was never recorded counts as reached.
  template <class Visit>
  void for_each_user_of_next_texture(Visit visit) const {
    for (int later = 0; later <= history_; ++later)
      visit(worked_[(next_ + later) % worked_.size()].get());
  }

  void refuse_within_launch() const {
    if (launching_)
      throw std::logic_error(message("a frame queue cannot be used inside its own submit"));
  }

  int device_ = 0;
  std::size_t texel_bytes_;
  int history_;
  std::uint64_t next_ = 0;
  bool staged_ = false;
  bool launching_ = false;
  OwnedStream copy_stream_;
  std::vector<OwnedEvent> uploaded_;
  std::vector<OwnedEvent> worked_;
  std::vector<std::unique_ptr<PinnedBlock>> staging_;
  std::vector<RawTexture> textures_;  // Destroyed first, which waits for all work.
};

RawFrameQueue::RawFrameQueue(TexelFormat format, frames::Extent extent,
                             const frames::QueueOptions& options)
    : parts_(std::make_unique<Parts>(format, extent, options)) {}
RawFrameQueue::RawFrameQueue(RawFrameQueue&& other) noexcept = default;
RawFrameQueue& RawFrameQueue::operator=(RawFrameQueue&& other) noexcept = default;
RawFrameQueue::~RawFrameQueue() = default;

RawFrameQueue::Parts& RawFrameQueue::parts() const {
  if (!parts_) throw std::logic_error(message("this frame queue has been moved from"));
  return *parts_;
}

frames::Extent RawFrameQueue::extent() const { return parts().extent; }
bool RawFrameQueue::ready() { return parts().ready(); }
void* RawFrameQueue::staging() { return parts().staging(); }
std::uint64_t RawFrameQueue::begin_frame(Stream stream) { return parts().begin_frame(stream); }
unsigned long long RawFrameQueue::texture(std::uint64_t frame, int age) const {
  return parts().texture(frame, age);
}
void RawFrameQueue::end_frame(Stream stream) { parts().end_frame(stream); }

}  // namespace hoststream::detail
