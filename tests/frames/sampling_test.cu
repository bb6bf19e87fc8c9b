#include <cmath>
#include <limits>

#include "support/images.cuh"

namespace {

template <class Fetched>
__global__ void fetch_at(cudaTextureObject_t texture, bool volume, const float3* places,
                         Fetched* out) {
  const float3 at = places[threadIdx.x];
  out[threadIdx.x] =
      volume ? tex3D<Fetched>(texture, at.x, at.y, at.z) : tex2D<Fetched>(texture, at.x, at.y);
}

/// What the texture unit computes, in doubles and with exact weights.
template <class C>
double reference(const C* texels, int channels, Extent extent,
                 const frames::TextureOptions& options, float3 at) {
  const auto texel = [&](double x, double y, double z) {
    const double cx = std::clamp<double>(x, 0, extent.width - 1);
    const double cy = std::clamp<double>(y, 0, extent.height - 1);
    const double cz = std::clamp<double>(z, 0, extent.depth - 1);
    if (options.edge == frames::Edge::zero && (cx != x || cy != y || cz != z)) return 0.0;
    const double value =
        texels[static_cast<std::size_t>((cz * extent.height + cy) * extent.width + cx) * channels];
    return std::is_integral_v<C> ? std::max(-1.0, value / std::numeric_limits<C>::max()) : value;
  };
  if (options.filter == frames::Filter::point)
    return texel(std::floor(at.x), std::floor(at.y), std::floor(at.z));
  const std::array<double, 3> place{at.x - 0.5, at.y - 0.5, at.z - 0.5};
  double sum = 0;
  for (int corner = 0; corner < 8; ++corner) {
    std::array<double, 3> index{};
    double weight = 1;
    for (int axis = 0; axis < 3; ++axis) {
      index[axis] = std::floor(place[axis]) + (corner >> axis & 1);
      weight *= 1 - std::abs(place[axis] - index[axis]);
    }
    sum += weight * texel(index[0], index[1], index[2]);
  }
  return sum;
}

}  // namespace

TEST_SUITE_BEGIN("gpu-frames");

TEST_CASE_TEMPLATE("samples match a CPU reference within the hardware's weights", T, unsigned char,
                   char2, uchar4, short, ushort2, ushort4, float, float2, float4) {
  using C = decltype(hoststream::detail::channel_of<T>());
  constexpr int channels = hoststream::detail::format_of<T>().channels;
  constexpr u32 count = 500;
  auto* places = mapped<float3>(count);
  auto* fetched = mapped<float4>(count);
  for (const auto& [extent, storage] : layouts) {
    const std::vector<T> texels = noise<T>(extent);
    // Odd multiples of 1/1024, which are no texel's edge, from a texel outside to one outside.
    const auto place = [](u32 dice, std::int64_t size) {
      return (dice % (512 * (size + 2)) * 2 + 1) / 1024.0F - 1;
    };
    for (u32 i = 0; i < count; ++i) {
      places[i] = {place(mix(i, 1), extent.width), place(mix(i, 2), extent.height),
                   extent.volume ? place(mix(i, 3), extent.depth) : 0.5F};
    }
    for (int variant = 0; variant < 4; ++variant) {
      const frames::TextureOptions options{.storage = storage,
                                           .filter = static_cast<frames::Filter>(variant % 2),
                                           .edge = static_cast<frames::Edge>(variant / 2)};
      const frames::Texture<T> texture(extent, options);
      frames::copy(texture, texels, nullptr);
      fetch_at<<<1, count>>>(texture.object(), extent.volume, places, fetched);
      REQUIRE_CUDA(cudaDeviceSynchronize());
      double worst = 0;
      for (u32 i = 0; i < count * channels; ++i) {
        const std::array got{fetched[i % count].x, fetched[i % count].y, fetched[i % count].z,
                             fetched[i % count].w};
        const C* channel = reinterpret_cast<const C*>(texels.data()) + i / count;
        worst = std::max(worst, std::abs(got[i / count] - reference(channel, channels, extent,
                                                                    options, places[i % count])));
      }
      // Each axis has a weight of 8 bits, between values that differ by the whole range at most.
      const double range = std::is_signed_v<C> ? 2 : 1;
      const double allowed =
          options.filter == frames::Filter::point ? 1e-4 : range * (extent.volume ? 3 : 2) / 256;
      CAPTURE(extent.width);
      CAPTURE(variant);
      CHECK(worst <= allowed);
    }
  }
}

TEST_CASE("integer texels can be read as stored") {
  const frames::Texture<unsigned short> texture(
      {2, 1}, {.filter = frames::Filter::point, .read = frames::Read::as_stored});
  frames::copy(texture, std::array<unsigned short, 2>{7, 65534}, nullptr);
  auto* place = mapped<float3>();
  auto* fetched = mapped<unsigned short>();
  *place = {1.5F, 0.5F, 0};
  fetch_at<<<1, 1>>>(texture.object(), false, place, fetched);
  REQUIRE_CUDA(cudaDeviceSynchronize());
  CHECK(*fetched == 65534);
}

TEST_SUITE_END();
