#pragma once

#include <cstdint>
#include <hoststream/channel.hpp>
#include <hoststream/frames.hpp>

namespace motion {

/// A cell that differs from the frame before.
struct Detection {
  std::uint64_t frame;
  int x;
  int y;
  int width;
  int height;
  float change;  ///< The mean difference, in grey levels.
  float dx;      ///< How far its contents have moved, to half a pixel.
  float dy;
};

/// Launches on stream 0. The frame must have one frame of history.
void launch_detector(const hoststream::frames::Frame& frame, hoststream::frames::Extent size,
                     float threshold, hoststream::Writer<Detection> out);

}  // namespace motion
