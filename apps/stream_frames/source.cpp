#include "stream_frames/source.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>

#include "common/process.hpp"

namespace motion {
namespace {

/// Returns fewer bytes than fit only at the end of the input, or after a signal.
std::size_t read_fully(app::Input& input, std::span<char> into) {
  std::size_t done = 0;
  while (done < into.size() && !input.ended() && !app::interrupted()) {
    const std::size_t got = input.read(into.subspan(done));
    if (got == 0 && app::stdout_closed()) throw app::OutputClosed();
    done += got;
  }
  return done;
}

}  // namespace

bool read_frame(app::Input& input, Image image, std::uint64_t number) {
  const std::size_t size = image.extent.size();
  char* const bytes = reinterpret_cast<char*>(image.data);
  const std::size_t got = read_fully(input, {bytes, size});
  if (number == 0 && std::string_view(bytes, got).starts_with("YUV4MPEG2 ")) {
    throw std::runtime_error(
        "the input is YUV4MPEG, not raw frames; give ffmpeg -f rawvideo -pix_fmt gray");
  }
  if (got == size) return true;
  if (got == 0 || app::interrupted()) return false;
  throw std::runtime_error("the input ends within frame " + std::to_string(number) + ", after " +
                           std::to_string(got) + " bytes; a grey frame of " +
                           std::to_string(image.extent.width) + "x" +
                           std::to_string(image.extent.height) + " has " + std::to_string(size) +
                           ". Check --size, and -pix_fmt gray.");
}

void draw_frame(Image image, std::uint64_t number) {
  constexpr int side = 64;
  const auto [width, height, depth, volume] = image.extent;
  for (int y = 0; y < height; ++y) {
    std::uint8_t* row = image.row(y);
    for (int x = 0; x < width; ++x) row[x] = 40 + (x / 40 + y / 40) % 2 * 20;
  }
  const double left = std::fmod(static_cast<double>(number) * 2.5, width);
  const int top = static_cast<int>(number % height);
  for (int y = top; y < std::min<int>(top + side, height); ++y) {
    for (int x = std::ceil(left); x < left + side && x < width; ++x) {
      image(x, y) =
          std::lround(160 + 45 * std::sin((x - left) / 2.5) + 45 * std::sin((y - top) / 3.0));
    }
  }
}

}  // namespace motion
