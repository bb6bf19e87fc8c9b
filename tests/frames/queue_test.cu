#include "support/images.cuh"

using frames::Frame;
using frames::FrameQueue;

namespace {

struct Verdict {
  u32 frame;
  u32 wrong;
};

__host__ __device__ unsigned short texel_of(u32 frame, u32 index) { return mix(frame, index); }

/// Dawdles, so that an upload that came too soon would show, and then checks every texel.
__global__ void check_frame(cudaTextureObject_t texture, Extent extent, u32 frame, u32 dawdle,
                            Writer<Verdict> out) {
  __nanosleep(dawdle);
  bool wrong = false;
  for (u32 i = threadIdx.x; i < extent.size(); i += blockDim.x) {
    const u32 row = i / extent.width;
    const u32 slice = row / extent.height;
    const float x = i % extent.width + 0.5F;
    const float y = row % extent.height + 0.5F;
    const auto found = extent.volume ? tex3D<unsigned short>(texture, x, y, slice + 0.5F)
                                     : tex2D<unsigned short>(texture, x, y);
    wrong |= found != texel_of(frame, i);
  }
  const u32 all = __syncthreads_count(wrong);
  if (threadIdx.x == 0) out.push({frame, all});
}

__global__ void wait_for(Flag flag) { flag.await(); }
__global__ void trap_now() { __trap(); }

void submit_nothing(FrameQueue<float>& queue, cudaStream_t stream) {
  queue.staging()(0, 0) = 0;
  queue.submit(stream, [](const Frame&) {});
}

}  // namespace

TEST_SUITE_BEGIN("gpu-frames");

TEST_CASE("each launch sees its own frame and its history, on whichever stream") {
  constexpr u32 count = 40;
  for (u32 variant = 0; variant < 2 * std::size(layouts); ++variant) {
    CAPTURE(variant);
    const Layout layout = layouts[variant / 2];
    const int history = variant % 2 == 0 ? 0 : 2;
    const std::array<Producers, 3> streams;
    FrameQueue<unsigned short> queue(layout.extent, {.texture = {.storage = layout.storage,
                                                                 .filter = frames::Filter::point,
                                                                 .read = frames::Read::as_stored},
                                                     .slots = 2 + static_cast<int>(variant % 3),
                                                     .history = history});
    u32 wrong = 0;
    Channel<Verdict> verdicts(under_test({.capacity_bytes = 2 * sizeof(Verdict)}));
    verdicts.subscribe([&](const Verdict& verdict) { wrong += verdict.wrong; });

    for (u32 number = 0; number < count; ++number) {
      const View<unsigned short> image = queue.staging();
      for (u32 i = 0; i < image.extent.size(); ++i) image.data[i] = texel_of(number, i);
      cudaStream_t stream = streams.at(mix(number, variant) % 3).stream();
      queue.submit(stream, [&](const Frame& frame) {
        CHECK(frame.number() == number);
        for (int age = 0; age <= history; ++age) {
          check_frame<<<1, 128, 0, stream>>>(frame.texture(age), layout.extent,
                                             number - std::min<u32>(number, age),
                                             number % 7 == 0 ? 500'000 : 0, verdicts.writer());
        }
      });
    }
    CHECK(
        verdicts.finish(streams[0].stream(), streams[1].stream(), streams[2].stream()).delivered ==
        count * (history + 1));
    CHECK(wrong == 0);
  }
}

TEST_CASE("the next frame is uploaded while a kernel holds this one, and no further") {
  const Producers first;
  Producers second;
  int history = 0;
  SUBCASE("without history") {}
  SUBCASE("with history") { history = 2; }
  FrameQueue<float> queue({64, 64}, {.history = history});
  const Flag go_on;
  queue.staging()(0, 0) = 0;
  queue.submit(first.stream(), [&](const Frame&) { wait_for<<<1, 1, 0, first.stream()>>>(go_on); });
  CHECK(queue.ready());
  submit_nothing(queue, second.stream());
  second.wait();
  CHECK_FALSE(queue.ready());
  go_on.raise();
  CHECK(eventually([&] { return queue.ready(); }));
}

TEST_CASE("a queue's misuse throws, and it goes on working") {
  const Producers producers;
  cudaStream_t stream = producers.stream();
  FrameQueue<float> queue({4, 4});
  const auto submit = [&](auto launch) {
    queue.staging()(0, 0) = 0;
    return thrown<std::exception>([&] { queue.submit(stream, launch); });
  };
  CHECK_SAYS(thrown<std::logic_error>([&] { queue.submit(stream, [](const Frame&) {}); }),
             "fill staging()");
  CHECK_SAYS(submit([](const Frame& frame) { return frame.texture(1); }),
             "age is 1; allowed: 0 to 0");
  CHECK_SAYS(submit([&](const Frame&) { return queue.staging(); }), "inside its own submit");

  cudaGraph_t graph = nullptr;
  REQUIRE_CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  CHECK_SAYS(submit([](const Frame&) {}), "graph capture");
  REQUIRE_CUDA(cudaStreamEndCapture(stream, &graph));
  cudaGraphDestroy(graph);
  CHECK(submit([](const Frame& frame) { CHECK(frame.number() == 2); }) == "nothing was thrown");

  const FrameQueue<float> moved = std::move(queue);
  // NOLINTNEXTLINE(bugprone-use-after-move)
  CHECK_SAYS(thrown<std::logic_error>([&] { return queue.ready(); }), "moved from");
}

TEST_CASE("a kernel's fault reaches the thread that submits") {
  if (!in_own_process()) return;
  FrameQueue<float> queue({4, 4});
  const auto run = [&] {
    queue.staging()(0, 0) = 0;
    queue.submit(nullptr, [](const Frame&) { trap_now<<<1, 1>>>(); });
    for (int frame = 0; frame < 3; ++frame) submit_nothing(queue, nullptr);
  };
  CHECK_SAYS(thrown<hoststream::Error>(run), "cudaErrorLaunchFailure");
}

TEST_SUITE_END();
