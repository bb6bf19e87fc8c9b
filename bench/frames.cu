// Whether a frame's upload hides behind the kernel of the frame before, and how fast each storage
// samples.
#include <hoststream/frames.hpp>

#include "gpu.cuh"

namespace bench {
namespace {

namespace frames = hoststream::frames;
using Pixel = unsigned char;
constexpr int side = 4096;
constexpr u32 frame_count = 60;

/// The frame's number, and what the kernel found in its first and last pixels.
struct Seen {
  u32 frame;
  u32 first;
  u32 last;
};

/// Each thread takes bilinear samples. Neighbouring lanes are neighbours in a row, or in a column.
__global__ void sample(cudaTextureObject_t texture, u32 frame, int taps, bool by_columns,
                       hoststream::Writer<Seen> out) {
  const float along = blockIdx.x * blockDim.x + threadIdx.x + 0.25F;
  const float across = blockIdx.y * 8 + 0.25F;
  float sum = 0;
  for (int tap = 0; tap < taps; ++tap) {
    const float next = across + tap;
    sum += by_columns ? tex2D<float>(texture, next, along) : tex2D<float>(texture, along, next);
  }
  const auto pixel = [&](float at) { return __float2uint_rn(255 * tex2D<float>(texture, at, at)); };
  if (sum < 0 || (along < 1 && across < 1)) out.push({frame, pixel(0.5F), pixel(side - 0.5F)});
}

class Stand {
 public:
  explicit Stand(frames::Storage storage)
      : queue_({side, side}, {.texture = {.storage = storage}}),
        texture_({side, side}, {.storage = storage}) {
    for (u32 i = 0; i < side * side; ++i) image_[i] = app::mix(i, 4) >> 24;
    stamp(image_.get(), 0);
    for (int slot = 0; slot < 2; ++slot) {
      std::memcpy(queue_.staging().data, image_.get(), std::size_t{side} * side);
      queue_.submit(stream(), [](const frames::Frame&) {});
    }
  }

  double upload_alone() {
    return time([&](u32, auto) { frames::copy(texture_, image_.get(), stream()); }, 0);
  }
  double kernel_alone(int taps, bool by_columns = false) {
    return time([&](u32, auto out) { launch(texture_.object(), 0, taps, by_columns, out); });
  }
  double together(int taps) {
    return time([&](u32 number, auto out) {
      stamp(queue_.staging().data, number);
      queue_.submit(stream(), [&](const frames::Frame& frame) {
        launch(frame.texture(), number, taps, false, out);
      });
    });
  }

 private:
  static void stamp(Pixel* image, u32 number) { image[0] = image[side * side - 1] = number; }
  cudaStream_t stream() { return launcher_.streams().front(); }

  void launch(cudaTextureObject_t texture, u32 number, int taps, bool by_columns,
              hoststream::Writer<Seen> out) {
    sample<<<dim3(side / 256, side / 8), 256, 0, stream()>>>(texture, number, taps, by_columns,
                                                             out);
  }

  /// Seconds a frame.
  template <class Step>
  double time(Step step, u32 answers = frame_count) {
    hoststream::Channel<Seen> channel;
    u32 right = 0;
    channel.subscribe(
        [&](const Seen& seen) { right += seen.first == seen.frame && seen.last == seen.frame; });
    const double start = now();
    for (u32 number = 0; number < frame_count; ++number) step(number, channel.writer());
    launcher_.wait();
    const double seconds = now() - start;
    channel.finish(stream());
    if (right != answers) throw std::runtime_error("a kernel saw the wrong frame");
    return seconds / frame_count;
  }

  app::Launcher launcher_{hoststream::Backend::cuda};
  frames::FrameQueue<Pixel> queue_;
  frames::Texture<Pixel> texture_;
  std::shared_ptr<Pixel[]> image_ = pinned<Pixel>(std::size_t{side} * side);
};

Figures measure(frames::Storage storage) {
  constexpr int trial_taps = 64;
  const auto rate = [](double seconds) { return side * (side / 8.0) * trial_taps / seconds / 1e9; };
  Stand stand(storage);
  const double upload = stand.upload_alone();
  const double by_rows = stand.kernel_alone(trial_taps);
  const int taps = std::max(1, static_cast<int>(trial_taps * upload / by_rows));
  const double kernel = stand.kernel_alone(taps);
  const double together = stand.together(taps);
  return {{"overlap", together / std::max(upload, kernel)},
          {"upload_us", upload * 1e6},
          {"kernel_us", kernel * 1e6},
          {"frame_us", together * 1e6},
          {"gsamples_by_rows", rate(by_rows)},
          {"gsamples_by_columns", rate(stand.kernel_alone(trial_taps, true))}};
}

}  // namespace

Figures array_frames(const Setup& /*setup*/) { return measure(frames::Storage::array); }
Figures pitched_frames(const Setup& /*setup*/) { return measure(frames::Storage::pitched); }

}  // namespace bench
