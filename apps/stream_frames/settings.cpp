#include "stream_frames/settings.hpp"

#include <charconv>
#include <string>

#include "common/command_line.hpp"

namespace motion {
namespace {

constexpr const char* usage = R"(Usage: stream_frames [options]

Finds the 16 x 16 cells that move between grey frames, on the GPU, and prints each as it is found:
frame,x,y,width,height,change,dx,dy)";

constexpr const char* epilogue = R"(Examples:
  stream_frames
  ffmpeg -i in.mp4 -s 1280x720 -f rawvideo -pix_fmt gray - | stream_frames --size 1280x720

Exit status: 0 success, 1 no GPU or a short last frame, 2 bad usage, 128 + N after signal N.)";

hoststream::frames::Extent read_size(const app::CommandLine& line) {
  constexpr int most = 32768;
  const std::string text = line.text("size");
  const char* const end = text.data() + text.size();
  int width = 0;
  int height = 0;
  const char* next = std::from_chars(text.data(), end, width).ptr;
  if (next != end && (*next == 'x' || *next == 'X'))
    next = std::from_chars(next + 1, end, height).ptr;
  if (next != end || width < 1 || height < 1 || width > most || height > most) {
    line.refuse("size", "WIDTHxHEIGHT, such as 1280x720, each from 1 to " + std::to_string(most));
  }
  return {width, height};
}

}  // namespace

std::optional<Settings> read_settings(int argc, char** argv) {
  app::CommandLine line("stream_frames", usage, epilogue);
  line.option("size", "WxH", nullptr, "read raw 8-bit grey frames of this size from standard input")
      .option("generate", "N", nullptr,
              "make N frames with a moving patch instead; without --size, 100 of 640x360")
      .option("threshold", "LEVELS", "6",
              "report a cell whose mean change is at least this, of 255")
      .option("mode", "NAME", "zerocopy", "how detections come back: zerocopy or batch")
      .option("storage", "NAME", "array", "where the textures lie: array or pitched");
  if (!line.parse(argc, argv)) return std::nullopt;

  Settings settings{
      .size = {640, 360},
      .generated = 100,
      .threshold = static_cast<float>(line.real("threshold")),
      .mode = line.choice<hoststream::Mode>("mode"),
      .storage = line.choice<hoststream::frames::Storage>("storage", "array", "pitched")};
  if (settings.threshold < 0 || settings.threshold > 255) line.refuse("threshold", "0 to 255");
  if (line.given("size")) {
    settings.size = read_size(line);
    settings.generated.reset();
  }
  if (line.given("generate")) settings.generated = line.number("generate", 0, INT64_MAX);
  return settings;
}

}  // namespace motion
