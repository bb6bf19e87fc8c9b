// Records for the sinks' tests. tests/programs/sinks_support.py expects the same.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <cstdlib>
#include <hoststream/sink.hpp>
#include <string>

namespace sinks {

struct Point {
  float x;
  std::int8_t tag;
};
HOSTSTREAM_FIELDS(Point, x, tag);

enum class Colour : std::uint16_t { red = 3, green = 700 };

struct alignas(16) Everything {
  bool flag;
  std::int64_t count;
  Colour colour;
  char name[5];
  double matrix[2][3];
  std::array<std::uint8_t, 3> bytes;
  Point path[2];
  std::complex<float> wave;
  Point end;
};
HOSTSTREAM_FIELDS(Everything, end, flag, count, colour, name, matrix, bytes, path, wave);

inline Everything everything(int n) {
  return {n % 2 == 1,
          -n,
          Colour::green,
          "ab",
          {{1, 2, 3}, {4, 5, 0.5 * n}},
          {7, 8, 9},
          {{1.5F, -1}, {2.5F, -2}},
          {3, -4},
          {0.25F, 5}};
}

/// What the Python test that runs these cases has set up; empty if none does.
inline std::string given(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): we set none
  return value != nullptr ? value : "";
}

/// Pushes 0, 1, 2 and so on, until `count` or a cancel.
inline void count_up(hoststream::Writer<int> out, int count) {
  for (int n = 0; n < count && out.push(n) == hoststream::PushResult::ok;) ++n;
}

}  // namespace sinks
