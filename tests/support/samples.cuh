// Records that can be checked, and the bodies that most tests push them with.
#pragma once

#include <algorithm>
#include <cstring>
#include <vector>

#include "support/producers.cuh"

HOSTSTREAM_HOST_DEVICE inline u32 mix(u32 a, u32 b) {
  u32 x = a * 0x9e3779b1U + b * 0x85ebca6bU + 1;
  x = (x ^ x >> 15) * 0x2c1b3c6dU;
  return x ^ x >> 13;
}

/// N bytes that follow from a producer and its count, which they name if there is room.
template <u32 N>
struct Sample {
  using Part = std::conditional_t<N % 4 == 0, u32, unsigned char>;
  static constexpr u32 length = N / sizeof(Part);
  static constexpr bool named = N % 4 == 0 && N >= 8;
  Part parts[length];

  HOSTSTREAM_HOST_DEVICE static Sample make(u32 producer, u32 number) {
    Sample sample;
    sample.fill(producer, number);
    return sample;
  }
  HOSTSTREAM_HOST_DEVICE void fill(u32 producer, u32 number) {
    const u32 seed = mix(producer, number);
    for (u32 i = 0; i < length; ++i) parts[i] = static_cast<Part>(seed + i * 0x01010107U);
    if constexpr (named) {
      parts[0] = producer;
      parts[1] = number;
    }
  }
  [[nodiscard]] u64 digest() const {
    u64 sum = 0;
    for (const Part part : parts) sum = sum * 0x100000001b3ULL + part;
    return sum * (sum | 1);
  }
};
using Item = Sample<16>;

/// Checks that samples arrive whole, once, and in each producer's order.
template <class T = Item>
class Ledger {
 public:
  explicit Ledger(Grid grid) : next_(grid.size()) {}

  void see(const T& sample) {
    ++count;
    if constexpr (T::named) {
      const u32 producer = sample.parts[0];
      const u32 number = sample.parts[1];
      const T right = T::make(producer, number);
      if (producer >= next_.size() || number < next_[producer] ||
          std::memcmp(&sample, &right, sizeof right) != 0) {
        ++wrong;
        return;
      }
      skipped += number - next_[producer];
      next_[producer] = number + 1;
    } else {
      digest_ += sample.digest();
    }
  }
  void listen_to(Channel<T>& channel) {
    channel.subscribe([this](const T& sample) { see(sample); });
  }

  /// Every producer's first `each` samples have come, and nothing else.
  void check_complete(u32 each) const {
    CHECK(count == u64{each} * next_.size());
    check_gapless();
    if constexpr (!T::named) {
      u64 right = 0;
      for (u32 producer = 0; producer < next_.size(); ++producer) {
        for (u32 number = 0; number < each; ++number) right += T::make(producer, number).digest();
      }
      CHECK(digest_ == right);
    }
  }
  void check_gapless() const {
    CHECK(wrong == 0);
    CHECK(skipped == 0);
  }

  u64 count = 0;
  u64 wrong = 0;
  u64 skipped = 0;

 private:
  std::vector<u32> next_;
  u64 digest_ = 0;
};

enum class Path : unsigned char {
  plain,
  buffered,
  relaxed  ///< Mostly `push_relaxed` from one lane at a time, with some of `push` in between.
};
inline constexpr u32 until_stopped = ~0U;

/// Calls `push` for one lane of a warp after the other, which lets each send a packet.
template <class Push>
HOSTSTREAM_HOST_DEVICE PushResult in_turn(const Thread& t, Push push) {
  PushResult result = PushResult::ok;
  // A compiler cannot count these turns, so it cannot merge them either.
  for (volatile u32 lane = 0; lane < 32;) {
    if (lane == t.rank % 32) result = push();
    lane = lane + 1;
  }
  return result;
}

/// Each thread pushes `each` samples, or until it is told to stop.
template <class T = Item>
struct Flood {
  Writer<T> out;
  Answers answers;
  u32 each = until_stopped;
  Path path = Path::plain;
  u32 first = 0;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    if (path != Path::buffered) {
      push_all(t, out);
    } else {
      BufferedWriter buffered(t, out, t.stage<Stage<T>>());
      push_all(t, buffered);
    }
  }

  template <class Sink>
  HOSTSTREAM_HOST_DEVICE void push_all(const Thread& t, Sink& sink) const {
    Answers::Counts counts;
    for (u32 i = 0; each == until_stopped ? !out.stop_requested() : i < each; ++i) {
      if (!counts.add(push(t, sink, first + i))) break;
    }
    answers.set(t, counts);
  }

  template <class Sink>
  HOSTSTREAM_HOST_DEVICE PushResult push(const Thread& t, Sink& sink, u32 number) const {
    const T sample = T::make(t.index, number);
    if constexpr (std::is_same_v<Sink, const Writer<T>> && sizeof(T) <= 96) {
      if (path == Path::relaxed && number % 5 != 3) {
        return in_turn(t, [&] { return sink.push_relaxed(sample); });
      }
    }
    return sink.push(sample);
  }
};

/// The first partition to which a writer's handle leads.
HOSTSTREAM_HOST_DEVICE inline hoststream::detail::DeviceControl& control_behind(u64 handle) {
  return *hoststream::detail::controls_of(handle);
}

/// The first half of a push to partition 0, for tests of what happens in the middle of one.
class OpenClaim {
 public:
  HOSTSTREAM_HOST_DEVICE explicit OpenClaim(u64 handle)
      : made_(hoststream::detail::Target(handle), demand_) {
    await_room(made_, hoststream::detail::OneLane{}, demand_, [] {});
  }
  HOSTSTREAM_HOST_DEVICE const hoststream::detail::Ring& ring() const { return made_.ring(); }
  HOSTSTREAM_HOST_DEVICE void commit() const { made_.commit(1, 0); }

 private:
  hoststream::detail::Demand demand_{1, 1, sizeof(Item)};
  hoststream::detail::Claim made_;
};

/// The usual cast of a test. The producers are destroyed last, once the channel has freed them.
template <class T = Item>
struct Rig {
  explicit Rig(const hoststream::Options& options = {}, Grid shape = crowd(),
               hoststream::detail::Origin origin = {})
      : grid(shape),
        answers(shape),
        ledger(shape),
        channel(hoststream::detail::Access::starting_at<hoststream::Channel<T>>(
            origin, under_test(options))) {}

  void flood(u32 each = until_stopped, Path path = Path::plain, u32 first = 0) {
    producers.launch(grid, Flood<T>{channel.writer(), answers, each, path, first});
  }
  Stats finish() { return producers.finish(channel); }

  /// Floods a listening ledger, and checks that everything arrived.
  void check_round_trip(u32 each, Path path) {
    ledger.listen_to(channel);
    flood(each, path);
    CHECK(finish() == Stats{.delivered = u64{each} * grid.size()});
    ledger.check_complete(each);
  }

  /// Receives into the ledger until the channel ends.
  void receive_all() {
    while (const auto lease = channel.receive()) {
      for (const T& sample : lease) ledger.see(sample);
    }
  }

  Producers producers;
  Grid grid;
  Answers answers;
  Ledger<T> ledger;
  Channel<T> channel;
};

/// Runs the rest of the test once for each path that is a release.
inline Path either_path() {
  Path path = Path::plain;
  SUBCASE("plain push") {}
  SUBCASE("BufferedWriter") { path = Path::buffered; }
  return path;
}

/// Runs the rest of the test once for each path.
inline Path any_path() {
  Path path = either_path();
  SUBCASE("push_relaxed") { path = Path::relaxed; }
  return path;
}

template <>
struct doctest::StringMaker<Stats> {
  static doctest::String convert(const Stats& s) {
    return ("delivered " + std::to_string(s.delivered) + ", dropped " + std::to_string(s.dropped) +
            ", discarded " + std::to_string(s.discarded) + (s.exact ? "" : ", inexact") +
            (s.cancelled ? ", cancelled" : "") + (s.failed ? ", failed" : "") + ", fill " +
            std::to_string(s.fill))
        .c_str();
  }
};
