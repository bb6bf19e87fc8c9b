// What the host draws for one random kernel, and what that kernel sends back. NVRTC compiles this
// too, so it uses no standard header.
#pragma once

#include <hoststream/reader.cuh>
#include <hoststream/writer.cuh>

namespace random_kernels {

using u32 = unsigned;

HOSTSTREAM_HOST_DEVICE inline u32 mix(u32 a, u32 b) {
  u32 x = a * 0x9e3779b1U + b * 0x85ebca6bU + 1;
  x = (x ^ x >> 15) * 0x2c1b3c6dU;
  return x ^ x >> 13;
}

enum class Step : unsigned char {
  push,
  push_to_either,  ///< Lanes that are together choose between two channels.
  push_in_helper,  ///< A helper is a function that is not inlined.
  push_wide,
  push_wide_in_helper,
  push_relaxed,
  push_relaxed_to_either,
  push_relaxed_in_helper,
  push_medium,  ///< Mostly relaxed.
  message,
  group_message_in_helper,
  stage,
  stage_in_helper,
  flush,
  read,
  try_read_in_helper,
  group_read_in_helper,
  stop,
  stop_in_helper,
  sleep,
  leave
};
inline constexpr u32 kinds_of_step = static_cast<u32>(Step::leave) + 1;

/// Each thread numbers its records from 0 on each of these routes, and each route keeps its order.
enum Route : unsigned char {
  to_first,
  staged_to_first,
  to_second,
  to_medium,
  to_wide,
  to_messages,
  routes
};

/// A record of `Words` words, all of which follow from the first two.
template <u32 Words>
struct Record {
  HOSTSTREAM_HOST_DEVICE static Record make(u32 source, u32 number) {
    Record record{{source, number}};
    for (u32 i = 2; i < Words; ++i) record.words[i] = mix(source + i, number);
    return record;
  }
  u32 words[Words];  ///< The first is `thread * routes + route`.
};
using Small = Record<2>;
using Medium = Record<6>;  ///< Its packet takes two stores, so it could be torn.
using Wide = Record<18>;

/// A message is the start of a Wide record.
HOSTSTREAM_HOST_DEVICE inline u32 message_bytes(u32 source, u32 number) {
  return sizeof(Small) + mix(source, number) % (sizeof(Wide) - sizeof(Small) + 1);
}

/// How one thread's calls were answered.
struct Answers {
  u32 ok[routes];
  u32 dropped[routes];
  u32 cancelled[routes];
  u32 least_unread[2];  ///< For each partition of the feed.
  u32 stops;
  u32 wrong;  ///< Answers that the thread itself knew to be wrong.
};

inline constexpr u32 most_threads = 256;
inline constexpr u32 menu_size = 32;

struct Plan {
  hoststream::Writer<Small> first;
  hoststream::Writer<Small> second;
  hoststream::Writer<Medium> medium;
  hoststream::Writer<Wide> wide;
  hoststream::Writer<hoststream::Message> messages;
  hoststream::Reader<u32> feed;  ///< Partition p carries p, p + partitions, and so on.
  u32 fed;
  u32 seed;
  u32 steps;
  u32 lanes_alike;    ///< This many neighbours draw the same step, except when they draw alone.
  u32 early_one_in;   ///< One thread in this many returns at once; none if it is 0.
  u32 meeting_every;  ///< After this many steps a block reads together, and nobody leaves early.
  bool stage_for_each_warp;
  Step menu[menu_size];
  Answers* answers;
  u32* times_read;
};

#ifndef __CUDACC_RTC__
/// Launches the kernel on the default stream. Each build of the test has its own definition.
void launch(unsigned blocks, unsigned threads, const Plan& plan);
#endif

}  // namespace random_kernels
