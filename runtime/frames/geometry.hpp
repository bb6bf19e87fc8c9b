// The checks of sizes and options that need no GPU. Each throws std::invalid_argument.
#pragma once

#include <hoststream/detail/host/raw_frames.hpp>
#include <string>

namespace hoststream::detail {

/// Such as "640 x 480".
std::string extent_text(frames::Extent extent);

void check_texture(TexelFormat format, frames::Extent extent,
                   const frames::TextureOptions& options);
void check_queue(const frames::QueueOptions& options);

/// Where one side of a copy lies in linear memory.
struct Rows {
  std::size_t pitch;
  std::size_t bytes;  ///< From the first element to the end of the last.
};

struct CopyPlan {
  frames::Extent extent;
  std::size_t element_bytes;
  Rows to;
  Rows from;

  [[nodiscard]] std::size_t row_bytes() const { return extent.width * element_bytes; }
};

/// An array's extent must have been filled in.
CopyPlan plan_copy(const CopySide& to, const CopySide& from, std::size_t element_bytes);

/// `side` is "source" or "destination"; `available` is what its allocation has from there on.
void check_room(const char* side, const CopyPlan& plan, const Rows& rows, std::size_t available);

}  // namespace hoststream::detail
