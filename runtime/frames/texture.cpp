#include <algorithm>
#include <stdexcept>

#include "backend/cuda_calls.hpp"
#include "frames/geometry.hpp"

namespace hoststream::detail {
namespace {

using frames::Extent;
using frames::Storage;

void check_device_limits(int device, TexelFormat format, Extent extent, Storage storage) {
  const auto limit = [&](cudaDeviceAttr which) {
    int value = 0;
    check(cudaDeviceGetAttribute(&value, which, device), "cannot query the GPU");
    return value;
  };
  Extent most(limit(cudaDevAttrMaxTexture2DWidth), limit(cudaDevAttrMaxTexture2DHeight));
  if (storage == Storage::pitched) {
    most = {limit(cudaDevAttrMaxTexture2DLinearWidth), limit(cudaDevAttrMaxTexture2DLinearHeight)};
    const int alignment = limit(cudaDevAttrTextureAlignment);  // That of cudaMallocPitch's rows.
    const std::size_t widest_row =
        limit(cudaDevAttrMaxTexture2DLinearPitch) / alignment * alignment;
    most.width = std::min<std::int64_t>(most.width, widest_row / format.bytes());
  } else if (extent.volume) {
    most = {limit(cudaDevAttrMaxTexture3DWidth), limit(cudaDevAttrMaxTexture3DHeight),
            limit(cudaDevAttrMaxTexture3DDepth)};
  }
  if (extent.width <= most.width && extent.height <= most.height && extent.depth <= most.depth)
    return;
  throw std::invalid_argument(message("the extent is ", extent_text(extent),
                                      "; this GPU's textures allow ", extent_text(most),
                                      " at most"));
}

cudaChannelFormatDesc channels_of(TexelFormat format) {
  const auto bits = [&](int channel) {
    return channel < format.channels ? format.channel_bytes * 8 : 0;
  };
  const cudaChannelFormatKind integer = format.number == TexelFormat::signed_integer
                                            ? cudaChannelFormatKindSigned
                                            : cudaChannelFormatKindUnsigned;
  return {bits(0), bits(1), bits(2), bits(3),
          format.number == TexelFormat::floating ? cudaChannelFormatKindFloat : integer};
}

cudaResourceDesc allocate(CopySide& side, TexelFormat format, Extent extent, Storage storage) {
  const cudaChannelFormatDesc channels = channels_of(format);
  const std::size_t width = extent.width;
  const std::size_t height = extent.height;
  cudaResourceDesc resource{};
  cudaError_t status = cudaSuccess;
  if (storage == Storage::array) {
    const std::size_t depth = extent.volume ? extent.depth : 0;
    status = cudaMalloc3DArray(&side.array, &channels, {width, height, depth});
    resource.resType = cudaResourceTypeArray;
    resource.res.array.array = side.array;
  } else {
    status = cudaMallocPitch(&side.data, &side.pitch_bytes, width * format.bytes(), height);
    resource.resType = cudaResourceTypePitch2D;
    resource.res.pitch2D = {side.data, channels, width, height, side.pitch_bytes};
  }
  if (status != cudaSuccess) {
    fail(status, "cannot allocate " + size_text(extent.size() * format.bytes()) +
                     " for a texture of " + extent_text(extent));
  }
  return resource;
}

cudaTextureDesc sampling_of(TexelFormat format, const frames::TextureOptions& options) {
  cudaTextureDesc sampling{};
  for (cudaTextureAddressMode& mode : sampling.addressMode) {
    mode = options.edge == frames::Edge::clamp ? cudaAddressModeClamp : cudaAddressModeBorder;
  }
  sampling.filterMode =
      options.filter == frames::Filter::point ? cudaFilterModePoint : cudaFilterModeLinear;
  const bool scaled =
      format.number != TexelFormat::floating && options.read == frames::Read::as_float;
  sampling.readMode = scaled ? cudaReadModeNormalizedFloat : cudaReadModeElementType;
  return sampling;
}

}  // namespace

RawTexture::RawTexture(TexelFormat format, Extent extent, const frames::TextureOptions& options) {
  check_texture(format, extent, options);
  parts_.reset(new Parts{current_device(), extent, {.extent = extent}});
  const CallScope scope(parts_->device);
  check_device_limits(parts_->device, format, extent, options.storage);
  const cudaResourceDesc resource = allocate(parts_->side, format, extent, options.storage);
  const cudaTextureDesc sampling = sampling_of(format, options);
  check(cudaCreateTextureObject(&parts_->object, &resource, &sampling, nullptr),
        "cannot create a texture");
}

void RawTexture::Free::operator()(Parts* parts) const noexcept {
  const std::unique_ptr<Parts> owned(parts);
  const CallScope scope(parts->device);
  bool failed = false;
  if (parts->object != 0) {
    failed |= cudaDeviceSynchronize() != cudaSuccess;  // A kernel may still be sampling it.
    failed |= cudaDestroyTextureObject(parts->object) != cudaSuccess;
  }
  if (parts->side.array != nullptr) failed |= cudaFreeArray(parts->side.array) != cudaSuccess;
  if (parts->side.data != nullptr) failed |= cudaFree(parts->side.data) != cudaSuccess;
  if (failed) cudaGetLastError();
}

const RawTexture::Parts& RawTexture::parts() const {
  if (!parts_) throw std::logic_error(message("this texture has been moved from"));
  return *parts_;
}

}  // namespace hoststream::detail
