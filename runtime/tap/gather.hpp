// How a block copies a buffer into a ring. Whatever the source is like, each thread stores 16
// aligned bytes at a time, since narrower stores would waste the link.
#pragma once

#include "tap/layout.hpp"

namespace hoststream::detail::tap {

struct alignas(16) Quad {
  u64 low;
  u64 high;
};

/// Each byte is read once, so it is kept out of the L1 cache, and the L2 cache fetches ahead.
HOSTSTREAM_INLINE Quad load_streaming(const Quad* from) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  Quad quad;
  asm volatile("ld.global.L1::no_allocate.L2::256B.v2.u64 {%0, %1}, [%2];"
               : "=l"(quad.low), "=l"(quad.high)
               : "l"(__cvta_generic_to_global(from))
               : "memory");
  return quad;
#else
  return *from;
#endif
}

/// One thread's part of a round of a copy. Its loads are all in flight together.
struct HeldQuads {
  static constexpr u32 depth = 4;

  HeldQuads() = default;
  /// Loads this thread's quads of the round that starts at `first`, up to `end`.
  template <class Block>
  HOSTSTREAM_INLINE HeldQuads(const Block& block, const Byte* from, u32 first, u32 end) {
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < depth; ++i) {
      const u32 at = first + block.rank() + i * block.size();
      if (at < end) quads[i] = load_streaming(reinterpret_cast<const Quad*>(from) + at);
    }
  }

  template <class Block>
  HOSTSTREAM_INLINE void store(const Block& block, Byte* to, u32 first, u32 end) const {
    HOSTSTREAM_UNROLL
    for (u32 i = 0; i < depth; ++i) {
      const u32 at = first + block.rank() + i * block.size();
      if (at < end) reinterpret_cast<Quad*>(to)[at] = quads[i];
    }
  }

  Quad quads[depth]{};
};

/// Copies the quads from `first` up to `end`.
template <class Block>
HOSTSTREAM_INLINE void copy_quads(const Block& block, Byte* to, const Byte* from, u32 first,
                                  u32 end) {
  HOSTSTREAM_NO_UNROLL
  for (; first < end; first += HeldQuads::depth * block.size()) {
    HeldQuads(block, from, first, end).store(block, to, first, end);
  }
}

/// The address of a word, counted along at least one axis, of which the first changes fastest.
template <class Index>
HOSTSTREAM_INLINE const Byte* address_of(const Byte* at, const Axis* axes, u32 count, Index index) {
  u32 axis = 0;
  HOSTSTREAM_NO_UNROLL
  for (; axis + 1 < count; ++axis) {
    const auto words = static_cast<Index>(axes[axis].words);
    at += static_cast<long long>(index % words) * axes[axis].stride;
    index /= words;
  }
  return at + static_cast<long long>(index) * axes[axis].stride;
}

HOSTSTREAM_INLINE u64 load_word(const Byte* at, u32 word_bytes) {
  if (word_bytes == 8) return *reinterpret_cast<const u64*>(at);
  if (word_bytes == 4) return *reinterpret_cast<const u32*>(at);
  if (word_bytes == 2) return *reinterpret_cast<const unsigned short*>(at);
  return *at;
}

/// The 16 bytes from `start` on, with zeros beyond `end`. `address(index)` is that of a word.
template <class Address>
HOSTSTREAM_INLINE Quad gather_quad(u32 start, u32 end, u32 word_bytes, Address address) {
  Quad quad{};
  u32 index = start / word_bytes;
  HOSTSTREAM_NO_UNROLL
  for (u32 at = 0; at < smaller<u32>(sizeof quad, end - start); at += word_bytes) {
    const u64 bits = load_word(address(index++), word_bytes) << (at % 8 * 8);
    quad.low |= at < 8 ? bits : 0;
    quad.high |= at < 8 ? 0 : bits;
  }
  return quad;
}

/// Copies the buffer's bytes from `start`, a multiple of 16, up to `end`.
template <class Block>
HOSTSTREAM_INLINE void gather(const Block& block, Byte* to, const Strided& from, u32 start,
                              u32 end) {
  constexpr u32 quad_bytes = sizeof(Quad);
  if (from.plain) {
    copy_quads(block, to, from.data, start / quad_bytes, end / quad_bytes);
    start = end - end % quad_bytes;
  }
  HOSTSTREAM_NO_UNROLL
  for (u32 at = start + block.rank() * quad_bytes; at < end; at += block.size() * quad_bytes) {
    *reinterpret_cast<Quad*>(to + at) =
        gather_quad(at, from.bytes, from.word_bytes,
                    [&](u32 index) { return address_of(from.data, from.axis, from.axes, index); });
  }
}

}  // namespace hoststream::detail::tap
