#pragma once

#include <cstdint>

namespace hoststream::frames {

enum class Storage : std::uint8_t {
  array,   ///< A cudaArray, which is as quick in any direction. 2-D or 3-D.
  pitched  ///< Linear memory with padded rows, which kernels can also address. 2-D.
};

enum class Filter : std::uint8_t {
  point,  ///< The nearest texel.
  linear  ///< Bilinear or trilinear, with weights of 8 bits.
};

/// What a fetch of an integer texel gives. Float texels come as they are.
enum class Read : std::uint8_t {
  as_float,  ///< Scaled to 0 to 1, or to -1 to 1 if signed: use `tex2D<float>`, `<float4>` ...
  as_stored  ///< The integer itself: use `tex2D<T>`. It cannot be filtered linearly.
};

/// What a fetch outside the texture gives.
enum class Edge : std::uint8_t {
  clamp,  ///< The nearest texel.
  zero
};

/// Coordinates count texels, whose centres are at 0.5, 1.5 and so on. Fields are only ever
/// appended.
struct TextureOptions {
  Storage storage = Storage::array;
  Filter filter = Filter::linear;
  Read read = Read::as_float;
  Edge edge = Edge::clamp;
};

struct QueueOptions {
  TextureOptions texture{};
  /// Frames that can be under way at once: 2 to 64. A third absorbs uneven frames.
  int slots = 2;
  /// Earlier frames that a kernel may sample too: 0 to 64. Each takes one more texture.
  int history = 0;
};

}  // namespace hoststream::frames
