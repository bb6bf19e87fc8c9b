#include "stream_frames/source.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

#include "common/process.hpp"

namespace motion {
namespace {

/// Returns fewer than `size` bytes only at the end of the input, or after a signal.
std::size_t read_fully(std::uint8_t* into, std::size_t size) {
  std::size_t done = 0;
  while (done < size && !app::interrupted()) {
    pollfd input{STDIN_FILENO, POLLIN, 0};
    if (poll(&input, 1, 50) <= 0) {
      if (app::stdout_closed()) throw app::OutputClosed();
      continue;
    }
    const ssize_t got = read(STDIN_FILENO, into + done, size - done);
    if (got == 0) break;
    if (got > 0) {
      done += got;
    } else if (errno != EINTR && errno != EAGAIN) {
      throw std::system_error(errno, std::generic_category(), "cannot read standard input");
    }
  }
  return done;
}

}  // namespace

bool read_frame(Image image, std::uint64_t number) {
  const std::size_t size = image.extent.size();
  const std::size_t got = read_fully(image.data, size);
  if (number == 0 &&
      std::string_view(reinterpret_cast<char*>(image.data), got).starts_with("YUV4MPEG2 ")) {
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
