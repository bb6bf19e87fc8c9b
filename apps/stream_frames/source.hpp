// Where frames come from.
#pragma once

#include <cstdint>
#include <hoststream/frames.hpp>

#include "common/input.hpp"

namespace motion {

using Image = hoststream::frames::View<std::uint8_t>;

/// Fills `image`, which has no padding, with frame `number` of the input. Returns false at its
/// end, or after a signal; throws if it ends within a frame.
bool read_frame(app::Input& input, Image image, std::uint64_t number);

/// A patterned patch that moves over a still background, by 2.5 pixels across and 1 down a frame.
void draw_frame(Image image, std::uint64_t number);

}  // namespace motion
