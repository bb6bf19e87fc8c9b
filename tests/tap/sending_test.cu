// What a tap delivers, and how it ends.
#include <poll.h>

#include "support/stall_log.hpp"
#include "tap/support.cuh"

namespace taps {

TEST_SUITE_BEGIN("tap");

TEST_CASE("buffers of any size and alignment arrive whole and in order") {
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = 2 * MiB});
  arrivals.subscribe_to(tap);
  const Producers lane;
  u32 sent = 0;
  for (const u32 bytes : {0U, 1U, 15U, 16U, 17U, 127U, 128U, 129U, 16 * KiB, 16 * KiB + 3,
                          largest_small_buffer, largest_small_buffer + 1, MiB - 1, 2 * MiB - 128}) {
    for (const u32 offset : {0, 1, 2, 4, 8, 16})
      Part{offset, bytes, sent++}.send(tap, stream_of(lane));
  }
  CHECK(tap.finish(lane.streams()).delivered == sent);
  arrivals.expect(sent);
}

TEST_CASE("several streams share a tap, across the wrap of its counters") {
  for (const u32 ring : {4 * KiB, MiB, 8 * MiB}) {
    Arrivals arrivals;
    Tap tap = make_tap({.capacity_bytes = ring},
                       {.origin = {hoststream::detail::make_cursor(~0U - 20, ~0U - 900)}});
    arrivals.subscribe_to(tap);
    const Stats stats = send_a_mix(tap, 3, 60, std::min(ring - 128, MiB));
    CHECK(stats.delivered == 180);
    CHECK(stats.exact);
    arrivals.expect(180);
  }
}

TEST_CASE("the source may change once the stream has passed the send") {
  Tap tap = make_tap({.capacity_bytes = 4 * MiB});
  u32 right = 0;
  tap.subscribe([&](const Buffer& buffer) {
    right +=
        std::ranges::count(buffer.bytes(), std::byte(buffer.tag())) == std::ssize(buffer.bytes())
            ? 1
            : 0;
  });
  char* source = mapped<char>(MiB);
  Producers lane;
  for (int value = 0; value < 20; ++value) {
    lane.launch(
        {1, scaled(256U, 1U)}, BODY {
          for (u32 at = t.rank; at < MiB; at += t.size()) source[at] = static_cast<char>(value);
        });
    if (!on_cuda()) lane.wait();
    tap.send(stream_of(lane), source, value % 2 == 0 ? MiB : KiB, value);
  }
  tap.finish(lane.streams());
  CHECK(right == 20);
}

TEST_CASE("an array with any strides arrives in row-major order") {
  using namespace hoststream::detail;
  RawChannel tap = open_tap({.backend = under_test().backend, .capacity_bytes = 4 * MiB});
  const Pattern& pattern = Pattern::get();
  const Producers lane;
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs are to repeat
  for (int round = 0; round < 200; ++round) {
    const std::size_t element = std::size_t{1} << random() % 5;
    std::vector<std::size_t> shape(random() % 5);
    std::vector<std::ptrdiff_t> strides(shape.size());
    std::ptrdiff_t contiguous = std::ptrdiff_t(element);
    for (std::size_t i = shape.size(); i-- != 0;) {
      shape[i] = 1 + random() % (round % 10 == 0 && shape.size() <= 2 ? 250 : 7);
      const auto any =
          (std::ptrdiff_t(random() % 41) - 20) * std::ptrdiff_t(round % 7 == 0 ? 1 : element);
      strides[i] = random() % 2 == 0 ? contiguous : any;
      contiguous *= std::ptrdiff_t(shape[i]);
    }
    std::vector<std::ptrdiff_t> places{2 * MiB + std::ptrdiff_t(random() % 4 * element)};
    const std::ptrdiff_t first = places.front();
    for (std::size_t i = 0; i < shape.size(); ++i) {
      for (const std::ptrdiff_t place : std::exchange(places, {})) {
        for (std::size_t k = 0; k < shape[i]; ++k)
          places.push_back(place + std::ptrdiff_t(k) * strides[i]);
      }
    }
    std::vector<std::byte> expected;
    for (const std::ptrdiff_t place : places)
      std::copy_n(&pattern.host[place], element, std::back_inserter(expected));

    send_array(tap, resolved<false>(stream_of(lane)),
               {pattern.source + first, element, shape, strides}, 0);
    const hoststream::Lease<Buffer> lease(tap.receive(10s));
    REQUIRE(lease.records().size() == 1);
    CHECK(std::ranges::equal((*lease.begin()).bytes(), expected));
  }
  tap.finish_for(hoststream::forever, lane.streams());
}

TEST_CASE("a buffer that is larger than the ring is refused at the call, with both sizes") {
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = MiB + 5});
  arrivals.subscribe_to(tap);
  const Producers lane;
  CHECK(tap.max_size() == MiB - 128);
  CHECK_SAYS(thrown<std::length_error>([&] { Part{0, MiB - 127}.send(tap, stream_of(lane)); }),
             "a buffer of 1048449 bytes does not fit in a tap of 1048576 bytes");
  CHECK_SAYS(thrown<std::length_error>([&] { tap.send(stream_of(lane), &tap, SIZE_MAX); }),
             "capacity_bytes");
  CHECK_SAYS(thrown<std::invalid_argument>([&] { tap.send(stream_of(lane), nullptr, 1); }), "null");
  Part{0, MiB - 128}.send(tap, stream_of(lane));
  CHECK_FALSE(tap.finish(lane.streams()).failed);
  arrivals.expect(1);

  for (const std::size_t bytes : {std::size_t{4095}, std::size_t{2} << 30}) {
    CHECK_SAYS(thrown<std::invalid_argument>([&] { make_tap({.capacity_bytes = bytes}); }),
               "allowed: 4096 to");
  }
}

TEST_CASE("under drop a sender is never held up, and the losses are counted") {
  Tap tap = make_tap({.capacity_bytes = 2 * MiB, .overflow = Overflow::drop});
  Producers lane;
  for (u32 index = 0; index < 10; ++index) Part{0, 600 * KiB, index}.send(tap, stream_of(lane));
  Part{0, 8, 10}.send(tap, stream_of(lane));
  Part{0, largest_small_buffer, 11}.send(tap, stream_of(lane));
  lane.wait();
  tap.close(lane.streams());
  Arrivals arrivals;
  while (const auto lease = tap.receive()) {
    for (const Buffer buffer : lease) arrivals.add(buffer);
  }
  arrivals.expect(4);
  CHECK(tap.finish().dropped == 8);
}

TEST_CASE("under drop each of several streams' buffers is delivered or counted") {
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = MiB, .overflow = Overflow::drop});
  arrivals.subscribe_to(tap);
  const Stats stats = send_a_mix(tap, 3, 100, 700 * KiB);
  CHECK(stats.delivered + stats.dropped == 300);
  arrivals.expect(stats.delivered);
}

TEST_CASE("an event loop pulls buffers, whose leases outlive the tap") {
  std::vector<hoststream::Lease<Buffer>> leases;
  {
    Tap tap = make_tap({.capacity_bytes = 2 * MiB});
    const Producers lane;
    CHECK(tap.receive(0s).timed_out());
    for (const u32 bytes : {100U, MiB}) {
      Part{3, bytes}.send(tap, stream_of(lane));
      pollfd readable{tap.fd(), POLLIN, 0};
      REQUIRE(poll(&readable, 1, 10'000) == 1);
      leases.push_back(tap.receive(0s));
    }
    CHECK(tap.finish(lane.streams()).delivered == 2);
  }
  for (const auto& lease : leases) CHECK(is_whole(*lease.begin()));
  CHECK(leases.back().records().sequence() == 1);
}

TEST_CASE("drain waits for the buffers so far, and a send after the close is refused") {
  Arrivals arrivals;
  Tap tap = make_tap({.capacity_bytes = 2 * MiB});
  arrivals.subscribe_to(tap);
  const Producers lane;
  for (u32 index = 0; index < 10; ++index) {
    Part{0, index % 2 == 0 ? MiB : 64, index}.send(tap, stream_of(lane));
    tap.drain(lane.streams());
    arrivals.expect(index + 1);
  }
  CHECK_SAYS(thrown<std::logic_error>([&] { arrivals.subscribe_to(tap); }), "too late");
  tap.close(lane.streams());
  CHECK_SAYS(thrown<std::logic_error>([&] { Part{0, 1}.send(tap, stream_of(lane)); }),
             "after the tap was closed");
  CHECK(tap.finish().delivered == 10);
}

TEST_CASE("a full tap is a reported stall, and a cancel frees its senders") {
  for (const u32 bytes : {100 * KiB, 600 * KiB}) {
    StallLog log;
    const auto watched = log.watch({}, StallLog::cancel);
    Tap tap = make_tap({.capacity_bytes = MiB,
                        .stall_timeout = watched.stall_timeout,
                        .on_stall = watched.on_stall});
    Producers lane;
    for (u32 index = 0; index < 30; ++index) Part{0, bytes, index}.send(tap, stream_of(lane));
    lane.wait();
    log.expect(hoststream::StallCause::no_consumer, "nobody calls receive");
    const Stats stats = tap.finish(lane.streams());
    CHECK(stats.cancelled);
    CHECK(stats.exact);
    CHECK(stats.discarded == MiB / bytes);
  }
}

TEST_CASE("a callback that throws cancels the tap, and finish rethrows") {
  Tap tap = make_tap({.capacity_bytes = MiB});
  tap.subscribe([](const Buffer&) { throw std::range_error("the user's own"); });
  CHECK(thrown<std::range_error>([&] { send_a_mix(tap, 2, 30, 700 * KiB); }) == "the user's own");
}

TEST_CASE("a sender that waits for room moves the buffers whose copies are held up") {
  HeldCopy held;
  Tap tap = make_tap({.capacity_bytes = 2 * MiB}, held.in());
  Producers lane;
  constexpr u32 count = 24;
  std::jthread sender([&, stream = stream_of(lane)] {
    for (u32 index = 0; index < count; ++index)
      Part{index, index % 3 == 1 ? 40 : 700 * KiB, index}.send(tap, stream);
    Part{99, 2 * MiB - 128, count}.send(tap, stream);  // It needs all earlier ones out of the way.
    Part{0, 1, count + 1}.send(tap, stream);
  });
  Arrivals arrivals;
  hoststream::Lease<Buffer> last;
  while (arrivals.count <= count) {
    last.release();
    last = tap.receive(10s);
    REQUIRE(last);
    for (const Buffer buffer : last) arrivals.add(buffer);
  }
  arrivals.expect(count + 1);
  CHECK(held.copies == 0);

  // The first copy comes at last, to a place that now has another buffer.
  held.let_go();
  REQUIRE(eventually([&] { return held.copies != 0; }));
  CHECK(is_whole(*last.begin()));
  last.release();
  sender.join();
  tap.receive(10s).release();
  Part{7, MiB}.send(tap, stream_of(lane));
  CHECK(is_whole(*tap.receive(10s).begin()));
  CHECK(tap.finish(lane.streams()).delivered == count + 3);
  CHECK(held.copies == 2);
}

TEST_CASE("a copy that is held up while no sender waits is a reported stall") {
  HeldCopy held;
  StallLog log;
  Arrivals arrivals;
  const auto watched = log.watch({}, StallLog::carry_on);
  Tap tap = make_tap({.capacity_bytes = 2 * MiB,
                      .stall_timeout = watched.stall_timeout,
                      .on_stall = watched.on_stall},
                     held.in());
  arrivals.subscribe_to(tap);
  const Producers lane;
  Part{0, MiB, 0}.send(tap, stream_of(lane));
  Part{0, 1, 1}.send(tap, stream_of(lane));
  log.expect(hoststream::StallCause::copy, "cudaFree");
  CHECK(arrivals.count == 0);
  held.let_go();
  tap.finish(lane.streams());
  arrivals.expect(2);
}

TEST_CASE("a copy that fails ends the tap, and what came before is delivered") {
  Arrivals arrivals;
  std::atomic<bool> all_sent{false};
  Tap tap = make_tap({.capacity_bytes = 2 * MiB}, {.around_copy = [&](const auto& /*copy*/) {
                       eventually([&] { return all_sent.load(); });
                       throw hoststream::Error("the link is gone");
                     }});
  arrivals.subscribe_to(tap);
  Producers lane;
  for (u32 index = 0; index < 3; ++index)
    Part{0, index == 1 ? MiB : 9, index}.send(tap, stream_of(lane));
  lane.wait();
  all_sent = true;
  CHECK(thrown<hoststream::Error>([&] { tap.finish(lane.streams()); }) == "the link is gone");
  arrivals.expect(1);
  CHECK(tap.stats().discarded == 2);
  CHECK_FALSE(tap.stats().exact);
}

TEST_CASE("to end before a send has run is an error, unless the send was only captured") {
  struct NeverRuns final : hoststream::detail::tap::Launcher {
    explicit NeverRuns(bool is_eager) : eager(is_eager) {}
    bool launch(const hoststream::detail::tap::Sending& /*sending*/, Stream /*stream*/) override {
      return eager;
    }
    bool launch(hoststream::detail::tap::TreeSending& /*sending*/, Stream /*stream*/) override {
      return eager;
    }
    bool eager;
  };
  Tap queued = make_tap({.capacity_bytes = MiB}, {.launcher = std::make_shared<NeverRuns>(true)});
  Part{0, 9}.send(queued, nullptr);
  const std::string said = thrown<std::logic_error>([&] { queued.finish(); });
  CHECK(said.find("Pass every stream") != std::string::npos);
  CHECK_FALSE(queued.stats().exact);

  Tap captured =
      make_tap({.capacity_bytes = MiB}, {.launcher = std::make_shared<NeverRuns>(false)});
  Part{0, 9}.send(captured, nullptr);
  CHECK(captured.finish().exact);
}

TEST_CASE("taps come and go in the same memory, also with buffers on their way") {
  for (u32 round = 0; round < 20; ++round) {
    Arrivals arrivals;
    Tap tap = make_tap({.capacity_bytes = 2 * MiB});
    arrivals.subscribe_to(tap);
    const Producers lane;
    for (u32 index = 0; index < 4; ++index)
      Part{round, 600 * KiB, index}.send(tap, stream_of(lane));
    if (round % 2 == 0) continue;
    tap.finish(lane.streams());
    arrivals.expect(4);
  }
}

TEST_SUITE_END();

}  // namespace taps
