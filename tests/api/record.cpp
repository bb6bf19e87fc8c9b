// Usage: record PATH. Stores a member of every kind, as version 1.0 did in recording.npy.
#include <array>
#include <complex>
#include <cstdint>
#include <hoststream/npy.hpp>

namespace {

enum class Colour : std::uint16_t { none = 0, green = 700 };

struct Point {
  float x;
  std::int8_t tag;
};
HOSTSTREAM_FIELDS(Point, x, tag);

struct Record {
  bool flag;
  std::int64_t count;
  Colour colour;
  char name[5];
  double matrix[2][2];
  std::array<std::uint8_t, 3> bytes;
  Point point;
  std::complex<float> wave;
  std::complex<double> exact;
};
HOSTSTREAM_FIELDS(Record, flag, count, colour, name, matrix, bytes, point, wave, exact);

// Static, so that the padding is zeros.
constexpr Record records[] = {
    {true, -1, Colour::green, "ab", {{1, 2}, {3, 4}}, {7, 8, 9}, {1.5F, -2}, {3, -4}, {5, 6}}, {}};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto sink = hoststream::npy_sink<Record>(argv[1]);
  sink.write(records);
  sink.flush();
}
