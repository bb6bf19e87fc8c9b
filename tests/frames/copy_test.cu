#include <hoststream/launch.cuh>
#include <optional>

#include "support/images.cuh"

namespace {

__global__ void add_one(cudaTextureObject_t texture, View<float> next, u32 pass,
                        Writer<float2> residuals) {
  const u32 x = threadIdx.x;
  const u32 y = blockIdx.x;
  const u32 z = blockIdx.y;
  const float before = next.extent.volume ? tex3D<float>(texture, x + 0.5F, y + 0.5F, z + 0.5F)
                                          : tex2D<float>(texture, x + 0.5F, y + 0.5F);
  next(x, y, z) = before + 1;
  if (x == 0) residuals.push({static_cast<float>(pass), next(x, y, z) - before});
}

__global__ void __launch_bounds__(1024, 2) occupy(Writer<Item> out) {
  if (threadIdx.x == 0) out.push({});
  while (!out.stop_requested()) __nanosleep(1000);
}

}  // namespace

TEST_SUITE_BEGIN("gpu-frames");

TEST_CASE_TEMPLATE("texels round-trip exactly through every kind of memory", T, unsigned char,
                   char2, uchar4, short, ushort2, ushort4, float, float2, float4) {
  const Producers producers;
  cudaStream_t stream = producers.stream();
  for (const auto& [extent, storage] : layouts) {
    CAPTURE(extent.width);
    const std::vector<T> sent = noise<T>(extent);
    const std::size_t rows = extent.height * extent.depth;
    const std::size_t pitch = (extent.width + 3) * sizeof(T);
    const View<T> pinned{mapped<T>((extent.width + 1) * rows), extent,
                         (extent.width + 1) * sizeof(T)};
    // The last row has no padding, so a copy of too much is an error.
    const auto padded = on_device<T>(pitch * rows - 3 * sizeof(T));
    const auto dense = on_device<T>(extent.size() * sizeof(T));
    const frames::Texture<T> first(extent, {.storage = storage});
    const frames::Texture<T> second(extent);
    std::vector<T> back(extent.size());

    frames::copy(pinned, sent, stream);
    frames::copy(first, pinned, stream);
    frames::copy(View{padded.get(), extent, pitch}, first, stream);
    frames::copy(second, View{padded.get(), extent, pitch}, stream);
    frames::copy(dense.get(), second, stream);
    frames::copy(back, dense.get(), stream);
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    CHECK(same_bytes(back, sent));
    CHECK(same_bytes<T>({pinned(extent.width, rows - 1)}, {T{}}));  // Padding is not written.

    const std::vector<T> other = noise<T>(extent, 1);
    frames::copy(first, other, stream);
    frames::copy(second.array(), first, stream);
    const frames::Texture<T> third(extent);
    frames::copy(third.array(), cudaArray_const_t{second.array()}, stream);
    frames::copy(back, third.array(), stream);
    REQUIRE_CUDA(cudaStreamSynchronize(stream));
    CHECK(same_bytes(back, other));
  }
}

TEST_CASE("an allocation that is too small is refused with both sizes, and nothing is copied") {
  const Extent extent(10, 20, 30);
  const frames::Texture<float> volume(extent);
  const std::vector<float> before = noise<float>(extent);
  frames::copy(volume, before, nullptr);
  const auto refusal = [](auto&& to, auto&& from) {
    return thrown<std::invalid_argument>([&] { frames::copy(to, from, nullptr); });
  };

  const std::string said = refusal(volume, on_device<float>(extent.size()).get());
  CHECK_SAYS(said, "source has 6000 bytes");
  CHECK_SAYS(said, "need 24000");
  CHECK_SAYS(refusal(on_device<float>(24000).get() + 1, volume), "destination has 23996 bytes");
  CHECK_SAYS(refusal(mapped<float>(5999), volume), "destination has 23996 bytes");
  CHECK_SAYS(refusal(volume.array(), std::vector<double>(6000)), "elements of 4 bytes");
  CHECK_SAYS(refusal(volume, frames::Texture<float>({30, 20, 10})), "30 x 20 x 10 elements to");
  CHECK_SAYS(thrown<std::invalid_argument>([] { frames::Texture<float>({1, 1, 1 << 20}); }),
             "textures allow");
  CHECK_SAYS(thrown<std::invalid_argument>(
                 [] { frames::Texture<float4>({131072, 1}, {.storage = Storage::pitched}); }),
             "textures allow");
  CHECK_SAYS(thrown<hoststream::Error>([] { frames::Texture<float4>({16384, 16384, 16384}); }),
             "cannot allocate");

  std::vector<float> after(extent.size());
  frames::copy(after, volume, nullptr);
  REQUIRE_CUDA(cudaDeviceSynchronize());
  CHECK(after == before);
}

TEST_CASE("feedback adds one in each pass, and each pass streams its residual") {
  constexpr u32 passes = 50;
  for (const auto& [extent, storage] : layouts) {
    Producers producers;
    std::vector<float> values(extent.size());
    std::iota(values.begin(), values.end(), 0.0F);
    const frames::Texture<float> texture(extent,
                                         {.storage = storage, .filter = frames::Filter::point});
    const auto next = on_device<float>(extent.size() * sizeof(float));
    std::vector<float> sums(passes);
    Channel<float2> residuals(under_test({.capacity_bytes = 256}));
    residuals.subscribe(
        [&](float2 residual) { sums.at(static_cast<u32>(residual.x)) += residual.y; });

    frames::copy(texture, values, producers.stream());
    for (u32 pass = 0; pass < passes; ++pass) {
      add_one<<<dim3(extent.height, extent.depth), extent.width, 0, producers.stream()>>>(
          texture.object(), {next.get(), extent}, pass, residuals.writer());
      frames::copy(texture, next.get(), producers.stream());
    }
    producers.finish(residuals);
    frames::copy(values, texture, producers.stream());
    producers.wait();

    CHECK(sums == std::vector<float>(passes, extent.height * extent.depth));
    std::vector<float> right(extent.size());
    std::iota(right.begin(), right.end(), float{passes});
    CHECK(values == right);
  }
}

TEST_CASE("beside a kernel that fills the GPU, textures are made and copied to and from the host") {
  const Extent extent(301, 200);
  const std::vector<float> sent = noise<float>(extent);
  std::vector<frames::Texture<float>> textures;
  std::optional<frames::FrameQueue<float>> queue;
  const Producers copies;
  Rig<> rig;
  rig.channel.subscribe([](const Item&) {});
  const int blocks = hoststream::resident_blocks(
      occupy, 1024, {.free_multiprocessors = 0, .blocks_per_multiprocessor = 2});
  occupy<<<blocks, 1024, 0, rig.producers.stream()>>>(rig.channel.writer());
  REQUIRE(eventually([&] { return rig.channel.stats().delivered == static_cast<u64>(blocks); }));

  for (const Storage storage : {Storage::array, Storage::pitched}) {
    std::vector<float> back(extent.size());
    textures.emplace_back(extent, frames::TextureOptions{.storage = storage});
    frames::copy(textures.back(), sent, copies.stream());
    frames::copy(back, textures.back(), copies.stream());
    REQUIRE_CUDA(cudaStreamSynchronize(copies.stream()));
    CHECK(back == sent);
  }
  queue.emplace(extent);
  for (int frame = 0; frame < 10; ++frame) {
    queue->staging()(0, 0) = 1;
    queue->submit(copies.stream(), [](const frames::Frame&) {});
  }
  rig.channel.request_stop();
  rig.finish();
}

TEST_SUITE_END();
