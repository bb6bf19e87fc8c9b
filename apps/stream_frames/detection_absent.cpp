// Stands in for the kernel in a build without the CUDA Toolkit.
#include <hoststream/error.hpp>

#include "stream_frames/detection.hpp"

void motion::launch_detector(const hoststream::frames::Frame& /*frame*/,
                             hoststream::frames::Extent /*size*/, float /*threshold*/,
                             hoststream::Writer<Detection> /*out*/) {
  throw hoststream::Error("this build was made without the CUDA Toolkit");
}
