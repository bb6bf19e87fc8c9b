// Several buffers in one send, and summaries.
#include <cmath>
#include <limits>

#include "tap/grid_launcher.cuh"

namespace taps {
namespace {

using hoststream::BufferPart;
using hoststream::ElementType;
using hoststream::Summary;

/// A copy that a tap of the backend under test can read.
template <class T>
const T* readable(const std::vector<T>& values) {
  T* const copy = mapped<T>(values.size() + 1);
  std::ranges::copy(values, copy);
  return copy;
}

template <class T>
Summary reference(std::span<const T> values) {
  Summary due{values.size(), 0, 0, NAN, NAN, NAN, NAN};
  long double sum = 0;
  long double squares = 0;
  for (const T given : values) {
    const auto value = static_cast<double>(given);
    due.nans += std::isnan(value) ? 1 : 0;
    due.infinities += std::isinf(value) ? 1 : 0;
    if (!std::isfinite(value)) continue;
    due.min = std::fmin(due.min, value), due.max = std::fmax(due.max, value);
    sum += value, squares += static_cast<long double>(value) * value;
  }
  const auto finite = static_cast<long double>(due.count - due.nans - due.infinities);
  due.mean = static_cast<double>(sum / finite);
  due.rms = static_cast<double>(std::sqrt(squares / finite));
  return due;
}

void expect_close(const Summary& got, const Summary& due) {
  CHECK(std::tie(got.count, got.nans, got.infinities) ==
        std::tie(due.count, due.nans, due.infinities));
  if (std::isnan(due.min)) {
    CHECK((std::isnan(got.min) && std::isnan(got.max) && std::isnan(got.mean) &&
           std::isnan(got.rms)));
    return;
  }
  CHECK(got.min == due.min);
  CHECK(got.max == due.max);
  CHECK(std::abs(got.mean - due.mean) <= 1e-5 * due.rms);
  CHECK(std::abs(got.rms - due.rms) <= 1e-5 * due.rms);
}

std::vector<Summary> summaries_of(Tap& tap, const std::vector<hoststream::Elements>& arrays) {
  const Producers lane;
  tap.summarize(stream_of(lane), arrays);
  std::vector<Summary> found;
  for (const Buffer buffer : tap.receive()) {
    for (std::size_t i = 0; i < buffer.parts(); ++i) found.push_back(buffer.summary(i));
  }
  REQUIRE(found.size() == arrays.size());
  return found;
}

template <class T>
std::vector<T> drawn(std::size_t count, double scale) {
  std::minstd_rand random(count + 1);
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>((int(random() % 2001) - 700) / 1300.0 * scale);
  return values;
}

/// Parts of the pattern, of which `index` decides all.
std::vector<Part> parts_for(u32 index, u32 longest) {
  std::minstd_rand random(index + 1);
  std::vector<Part> parts(index % 5 == 0 ? 300 : random() % 6);
  for (Part& part : parts) {
    part = {u32(random() % 2 == 0 ? 0 : random() % 4096),
            u32(random() % 4 == 0 ? 0 : random() % (longest / parts.size()))};
  }
  return parts;
}

void check_trees_from_threads(const TapOptions& options, Seams seams, u32 each) {
  const Pattern& pattern = Pattern::get();
  const u32 longest = options.capacity_bytes / 2;
  Tap tap = make_tap(options, std::move(seams));
  u32 right = 0;
  tap.subscribe([&](const Buffer& buffer) {
    const auto due = parts_for(buffer.tag(), longest);
    bool same = buffer.parts() == due.size();
    for (std::size_t i = 0; same && i < due.size(); ++i) {
      same = std::ranges::equal(buffer.part(i),
                                std::span(pattern.host).subspan(due[i].offset, due[i].bytes)) &&
             reinterpret_cast<u64>(buffer.part(i).data()) % 16 == 0;
    }
    right += same ? 1 : 0;
  });
  std::list<Producers> lanes(3);
  std::vector<Stream> streams;
  std::vector<std::jthread> threads;
  for (const Producers& lane : lanes) {
    streams.insert(streams.end(), lane.streams().begin(), lane.streams().end());
    threads.emplace_back([&, first = u32(threads.size() * each), stream = stream_of(lane)] {
      for (u32 index = first; index < first + each; ++index) {
        std::vector<BufferPart> parts;
        for (const Part& part : parts_for(index, longest))
          parts.push_back({pattern.source + part.offset, part.bytes});
        tap.send(stream, parts, index);
      }
    });
  }
  threads.clear();
  const Stats stats = tap.finish(streams);
  CHECK(stats.delivered + (options.overflow == Overflow::drop ? stats.dropped : 0) == 3 * each);
  CHECK(right == stats.delivered);
}

}  // namespace

TEST_SUITE_BEGIN("tap");

TEST_CASE("buffers that are sent together arrive together and whole, or not at all") {
  for (const Overflow overflow : {Overflow::block, Overflow::drop}) {
    for (const u32 ring : {32 * KiB, 2 * MiB})
      check_trees_from_threads({.capacity_bytes = ring, .overflow = overflow}, {}, 20);
  }
}

TEST_CASE("too many buffers, or too large a sum, are refused, and the tap goes on") {
  Tap tap = make_tap({.capacity_bytes = 64 * KiB});
  const Producers lane;
  const BufferPart part{Pattern::get().source, 1};
  CHECK_THROWS_AS(tap.send(stream_of(lane), std::vector(1001, part)), std::length_error);
  CHECK_THROWS_AS(tap.send(stream_of(lane), {{part.data, 40 * KiB}, {part.data, 40 * KiB}}),
                  std::length_error);
  CHECK_THROWS_AS(
      tap.summarize(stream_of(lane), {{Pattern::get().source + 1, 2, ElementType::int16}}),
      std::invalid_argument);
  tap.send(stream_of(lane), std::vector(1000, part));
  for (const Buffer buffer : tap.receive()) {
    CHECK(buffer.part(999)[0] == Pattern::get().host[0]);
    CHECK_THROWS_AS((void)buffer.part(1000), std::out_of_range);
    CHECK_THROWS_AS((void)buffer.summary(), std::out_of_range);
  }
  CHECK(tap.finish(lane.streams()).delivered == 1);
}

TEST_CASE_TEMPLATE("summaries of floats are right at any size, start and magnitude", T, float,
                   double) {
  using Limits = std::numeric_limits<T>;
  Tap tap = make_tap({.capacity_bytes = 4 * KiB});
  for (const double scale : {0.0, 1.0, double{Limits::max()}, double{Limits::min()}, 1e-20, 1e20}) {
    for (const bool planted : {false, true}) {
      std::vector<T> values = drawn<T>(30'000, scale);
      if (planted) {
        values[1] = values[20'000] = Limits::quiet_NaN();
        values[2] = -Limits::infinity(), values[29'999] = Limits::infinity();
        values[9000] = 1;
      }
      const T* const data = readable(values);
      const std::pair<u32, u32> cuts[] = {{0, 0}, {1, 2}, {3, 1}, {1, 37}, {0, 8192}, {3, 29'997}};
      std::vector<hoststream::Elements> arrays;
      for (const auto& [start, count] : cuts) arrays.emplace_back(data + start, count);
      const auto got = summaries_of(tap, arrays);
      for (std::size_t i = 0; i < got.size(); ++i)
        expect_close(got[i],
                     reference<T>(std::span(values).subspan(cuts[i].first, cuts[i].second)));
    }
  }
}

TEST_CASE_TEMPLATE("summaries of integers have their exact range", T, std::int8_t, std::uint8_t,
                   std::int16_t, std::uint16_t, int, unsigned, long long, std::uint64_t) {
  std::mt19937_64 random;  // NOLINT(bugprone-random-generator-seed): runs are to repeat
  std::vector<T> values(40'001);
  std::ranges::generate(values, [&] { return static_cast<T>(random()); });
  Tap tap = make_tap({.capacity_bytes = 4 * KiB});
  expect_close(summaries_of(tap, {{readable(values), values.size()}})[0], reference<T>(values));
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("cpu-only");

TEST_CASE("blocks of several kernels share their trees out") {
  for (const Overflow overflow : {Overflow::block, Overflow::drop})
    check_trees_from_threads({.capacity_bytes = 2 * MiB, .overflow = overflow}, in_blocks(), 6);
}

TEST_CASE("a summary repeats bit for bit, whichever blocks have worked on it") {
  std::vector<float> values = drawn<float>(100'000, 3.7);
  values[77'777] = NAN;
  Tap tap = make_tap({.capacity_bytes = 4 * KiB}, in_blocks());
  std::vector<std::array<Summary, 2>> got;
  tap.subscribe(
      [&](const Buffer& buffer) { got.push_back({buffer.summary(0), buffer.summary(1)}); });
  std::vector<std::jthread> senders(3);
  for (std::jthread& sender : senders) {
    sender = std::jthread([&] {
      for (int i = 0; i < 4; ++i)
        tap.summarize(nullptr, {{values.data(), values.size()}, {values.data() + 1, 20'000}});
    });
  }
  senders.clear();
  REQUIRE(tap.finish().delivered == 12);
  expect_close(got[0][0], reference<float>(values));
  expect_close(got[0][1], reference<float>(std::span(values).subspan(1, 20'000)));
  for (const auto& one : got)
    CHECK(std::ranges::equal(std::as_bytes(std::span(one)), std::as_bytes(std::span(got[0]))));
}

TEST_SUITE_END();

}  // namespace taps
