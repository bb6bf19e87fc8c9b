// The memory that a tap's kernels and its host side share. docs/protocol.md gives the argument.
//
// A tap is a channel of messages with large units, in which each claim is one buffer. There are
// three rings of the same shape, and a claim has the same place in each:
//
//   pinned ring    every header, small buffers, and large ones that a waiting kernel has moved
//   device ring    large buffers, as the kernel has copied them from their source
//   landing ring   large buffers, as the copy engine has fetched them; it follows the pinned ring
//
// Each is followed by as much spare room, since a buffer runs on past the end instead of wrapping.
#pragma once

#include <hoststream/detail/device/gate.hpp>
#include <hoststream/detail/wire/buffer_header.hpp>

namespace hoststream::detail::tap {

/// A header takes a whole line, so that the buffer starts on one.
inline constexpr u32 header_bytes = line_bytes;
/// The most units in a ring. A commit word must be able to count them all.
inline constexpr u32 max_units = 1U << 15;
/// Up to this size, crossing the link takes a kernel no longer than sharing a copy among blocks.
inline constexpr u32 largest_small_buffer = 256 << 10;
inline constexpr u32 max_axes = 8;
/// Each read of host memory holds the copy engine up, so a sender that waits for room reads rarely.
inline constexpr u32 look_for_room_nanoseconds = 15'000;

struct Axis {
  /// Makes an axis that only continues this one a part of it. Returns false for any other.
  bool absorb(const Axis& next) {
    long long end = 0;
    if (__builtin_mul_overflow(stride, words, &end) || end != next.stride) return false;
    words *= next.words;
    return true;
  }

  long long stride;  ///< In bytes.
  u64 words;
};

/// Where the bytes of a buffer come from: words of one size, laid out along some axes.
struct Strided {
  const Byte* data;
  u32 bytes;
  u32 word_bytes;       ///< 1, 2, 4 or 8. Every word is aligned to that.
  u32 axes;             ///< At least one.
  bool plain;           ///< The bytes lie side by side, and start on a multiple of 16.
  Axis axis[max_axes];  ///< The first one changes fastest.
};

/// Where a sender shares its work out. Any block may take pieces of it.
struct Board {
  alignas(line_bytes) Word senders;  ///< Those that have a job here, or will soon have one.
  Word taken;                        ///< 1 while one of them has.
  Word pieces_left;                  ///< A signed count, which goes below 0 when blocks race.
  Word pieces_done;
};

/// Each kernel has the code for one kind of job, so each kind has a board.
struct Boards {
  Board of_trees;
  Board of_copies;
  // The job of copying a large buffer.
  Byte* to;
  u32 piece_bytes;
  Strided from;
};

/// Names a large buffer's claim in one word, which is never 0.
struct Move {
  u64 bits;

  HOSTSTREAM_INLINE static constexpr Move of(u32 ticket, u32 offset, u32 units) {
    return {make_cursor(ticket, offset << 16 | units)};
  }
  HOSTSTREAM_INLINE constexpr u32 offset() const { return (bits >> 16) & 0xffff; }
  HOSTSTREAM_INLINE constexpr u32 units() const { return bits & 0xffff; }
};

/// How the host asks a kernel that waits for room to move a buffer whose copy is held up.
struct alignas(16) MoveWords {
  Word wanted;  ///< A Move or 0, from the host.
  Word moved;   ///< The last Move that a kernel has done.
};

inline constexpr u32 extra_control_bytes = sizeof(Boards);

/// A tap's memory, as its kernels address it.
struct Rings {
  u64 handle;
  Ring ring;  ///< The pinned one.
  Byte* device_data;
  u32 unit_bytes;

  HOSTSTREAM_INLINE Boards& boards() const {
    return *reinterpret_cast<Boards*>(controls_of(handle) + 1);
  }
  HOSTSTREAM_INLINE MoveWords& moves() const {
    return *reinterpret_cast<MoveWords*>(ring.host + 1);
  }
  HOSTSTREAM_INLINE u32 units_for(u32 bytes) const {
    return (header_bytes + bytes + unit_bytes - 1) / unit_bytes;
  }
  /// How far from the start of each ring the claim at this position begins.
  HOSTSTREAM_INLINE u64 place_of(u32 position) const {
    return u64{ring.offset(position)} * unit_bytes;
  }
  HOSTSTREAM_INLINE BufferHeader& header_at(u32 position) const {
    return *reinterpret_cast<BufferHeader*>(ring.data + place_of(position));
  }
  /// The size of one ring with its spare room.
  HOSTSTREAM_INLINE u64 span() const { return 2 * u64{ring.capacity} * unit_bytes; }
};

/// The argument of a tap's kernels.
struct Sending {
  Rings rings;
  Strided from;
  u64 tag;
};

/// A large buffer is copied in about `most_pieces` pieces, by half as many blocks.
inline constexpr u32 most_pieces = 128;
inline constexpr u32 least_piece = 32 << 10;
HOSTSTREAM_INLINE constexpr u32 piece_bytes_for(u32 bytes, u32 least = least_piece) {
  return (bytes / most_pieces / least + 1) * least;
}
HOSTSTREAM_INLINE constexpr u32 pieces_of(u32 bytes, u32 least = least_piece) {
  return (bytes + piece_bytes_for(bytes, least) - 1) / piece_bytes_for(bytes, least);
}

}  // namespace hoststream::detail::tap
