// Stands in for textures in a build without the CUDA Toolkit. After the checks, it says so.
#include <hoststream/error.hpp>

#include "frames/geometry.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

[[noreturn]] void refuse() {
  throw Error(
      message("frames need a GPU, and this build was made without the CUDA Toolkit. Install ",
              "the Toolkit (12 or later), put nvcc on PATH and build again."));
}

}  // namespace

void copy_elements(CopySide to, CopySide from, std::size_t element_bytes, Stream /*stream*/) {
  if (to.array != nullptr || from.array != nullptr ||
      plan_copy(to, from, element_bytes).to.bytes != 0)
    refuse();
}

RawTexture::RawTexture(TexelFormat format, frames::Extent extent,
                       const frames::TextureOptions& options) {
  check_texture(format, extent, options);
  refuse();
}
void RawTexture::Free::operator()(Parts* parts) const noexcept { delete parts; }
const RawTexture::Parts& RawTexture::parts() const { refuse(); }

class RawFrameQueue::Parts {};

RawFrameQueue::RawFrameQueue(TexelFormat format, frames::Extent extent,
                             const frames::QueueOptions& options) {
  check_queue(options);
  check_texture(format, extent, options.texture);
  refuse();
}
RawFrameQueue::RawFrameQueue(RawFrameQueue&& other) noexcept = default;
RawFrameQueue& RawFrameQueue::operator=(RawFrameQueue&& other) noexcept = default;
RawFrameQueue::~RawFrameQueue() = default;
frames::Extent RawFrameQueue::extent() const { refuse(); }
bool RawFrameQueue::ready() { refuse(); }
void* RawFrameQueue::staging() { refuse(); }
std::uint64_t RawFrameQueue::begin_frame(Stream /*stream*/) { refuse(); }
unsigned long long RawFrameQueue::texture(std::uint64_t /*frame*/, int /*age*/) const { refuse(); }
void RawFrameQueue::end_frame(Stream /*stream*/) { refuse(); }

}  // namespace hoststream::detail
