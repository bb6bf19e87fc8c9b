// A tap on either backend, known bytes to send through it, and a check of what arrives.
#pragma once

#include <algorithm>
#include <hoststream/tap.hpp>
#include <map>
#include <random>
#include <span>

#include "support/producers.cuh"
#include "tap/seams.hpp"

namespace taps {

using hoststream::Buffer;
using hoststream::Tap;
using hoststream::TapOptions;
using hoststream::detail::Stream;
using hoststream::detail::tap::largest_small_buffer;
using hoststream::detail::tap::Seams;

inline constexpr u32 KiB = 1024;
inline constexpr u32 MiB = 1024 * KiB;

inline Tap make_tap(TapOptions options, Seams seams = {}) {
  options.backend = under_test().backend;
  return hoststream::detail::Access::around<Tap>(open_with(options, std::move(seams)));
}

inline Stream stream_of(const Producers& producers) {
  return on_cuda() ? producers.stream() : nullptr;
}

/// Random bytes on the host, and the same where a tap of the backend under test can read them.
struct Pattern {
  static const Pattern& get() {
    static const Pattern pattern;
    return pattern;
  }

  Pattern() : host(5 * MiB), source(host.data()) {
    std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs are to repeat
    std::ranges::generate(host, [&] { return std::byte(random() >> 8); });
#ifdef __CUDACC__
    if (!on_cuda()) return;
    REQUIRE_CUDA(cudaMalloc(&source, host.size()));
    REQUIRE_CUDA(cudaMemcpy(source, host.data(), host.size(), cudaMemcpyHostToDevice));
    REQUIRE_CUDA(cudaStreamSynchronize(nullptr));
#endif
  }

  std::vector<std::byte> host;
  std::byte* source;
};

/// One send of a part of the pattern. Its tag says all of this.
struct Part {
  u32 offset;  ///< Less than 4,096.
  u32 bytes;
  u32 index = 0;   ///< It rises with each send of a sender.
  u32 sender = 0;  ///< Less than 16.

  static Part of(const Buffer& buffer) {
    const u64 tag = buffer.tag();
    return {u32(tag % 4096), u32(tag >> 12) % (1U << 24), u32(tag >> 36) % (1U << 24),
            u32(tag >> 60)};
  }
  void send(Tap& tap, Stream stream) const {
    const u64 tag = offset | u64{bytes} << 12 | u64{index} << 36 | u64{sender} << 60;
    tap.send(stream, Pattern::get().source + offset, bytes, tag);
  }
};

inline bool is_whole(const Buffer& buffer) {
  const Part part = Part::of(buffer);
  const auto bytes = buffer.bytes();
  return bytes.size() == part.bytes && reinterpret_cast<u64>(bytes.data()) % 128 == 0 &&
         std::memcmp(bytes.data(), Pattern::get().host.data() + part.offset, part.bytes) == 0;
}

/// Checks that each buffer is whole, and that each sender's come in order.
struct Arrivals {
  void add(const Buffer& buffer) {
    const Part part = Part::of(buffer);
    wrong += is_whole(buffer) && part.index >= next[part.sender] ? 0 : 1;
    next[part.sender] = part.index + 1;
    ++count;
  }
  void subscribe_to(Tap& tap) {
    tap.subscribe([this](const Buffer& buffer) { add(buffer); });
  }
  void expect(u64 buffers) const {
    CHECK(count == buffers);
    CHECK(wrong == 0);
  }

  std::map<u32, u32> next;
  std::atomic<u64> count{0};
  u64 wrong = 0;
};

/// Sends buffers of mixed sizes and alignments from several threads, each with a stream.
inline Stats send_a_mix(Tap& tap, u32 senders, u32 each, u32 longest) {
  Pattern::get();
  std::list<Producers> lanes(senders);
  std::vector<Stream> streams;
  std::vector<std::jthread> threads;
  for (const Producers& lane : lanes) {
    streams.insert(streams.end(), lane.streams().begin(), lane.streams().end());
    threads.emplace_back([&tap, each, longest, stream = stream_of(lane),
                          sender = u32(threads.size())] {
      std::minstd_rand random(sender + 1);
      for (u32 index = 0; index < each; ++index) {
        const u32 offset = random() % 4 == 0 ? random() % 4096 : 0;
        const u32 bytes = random() % (random() % 2 == 0 ? longest + 1 : std::min(longest, 3000U));
        try {
          Part{offset, bytes, index, sender}.send(tap, stream);
        } catch (const std::range_error&) {
          return;  // That is a subscriber's, which `finish` throws too.
        }
      }
    });
  }
  threads.clear();
  return tap.finish(streams);
}

/// Holds a tap's first copy up, as another thread's cudaFree would, until it is told to let go.
class HeldCopy {
 public:
  Seams in(Seams seams = {}) {
    seams.around_copy = [this](const std::function<void()>& copy) {
      free_.wait(false);
      copy();
      ++copies;
    };
    return seams;
  }
  void let_go() {
    free_ = true;
    free_.notify_all();
  }

  std::atomic<int> copies{0};

 private:
  std::atomic<bool> free_{false};
};

}  // namespace taps
