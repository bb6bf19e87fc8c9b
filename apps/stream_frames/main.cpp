#include <array>
#include <cstdio>
#include <hoststream/device.hpp>
#include <iostream>
#include <string>

#include "common/process.hpp"
#include "stream_frames/detection.hpp"
#include "stream_frames/settings.hpp"
#include "stream_frames/source.hpp"

namespace motion {
namespace {

using hoststream::frames::Frame;

void print(hoststream::Records<Detection> detections) {
  std::string text;
  for (const Detection& found : detections) {
    std::array<char, 128> line{};
    std::snprintf(line.data(), line.size(), "%llu,%d,%d,%d,%d,%.1f,%.1f,%.1f\n",
                  static_cast<unsigned long long>(found.frame), found.x, found.y, found.width,
                  found.height, found.change, found.dx, found.dy);
    text += line.data();
  }
  app::write_stdout(text);
}

void require_gpu() {
  try {
    hoststream::describe_device();
  } catch (const hoststream::Error& error) {
    const std::string why =
        app::reason(error);  // Its advice to use the CPU backend does not apply.
    throw std::runtime_error("this program needs a GPU: " + why.substr(0, why.find(". ")) + '.');
  }
}

void run(const Settings& settings) {
  require_gpu();
  // The queue comes first: its destructor waits for kernels, which the channel's must have freed.
  hoststream::frames::FrameQueue<std::uint8_t> queue(
      settings.size, {.texture = {.storage = settings.storage}, .slots = 3, .history = 1});
  hoststream::Channel<Detection> detections({.mode = settings.mode});
  detections.subscribe_batches(print);
  app::write_stdout("frame,x,y,width,height,change,dx,dy\n");

  std::optional<app::Input> input;
  if (!settings.generated) input.emplace("-");
  const auto next_frame = [&](std::uint64_t number) {
    if (detections.stats().failed || app::interrupted() || number == settings.generated)
      return false;
    if (input) return read_frame(*input, queue.staging(), number);
    draw_frame(queue.staging(), number);
    return true;
  };
  std::uint64_t frames = 0;
  try {
    for (; next_frame(frames); ++frames) {
      queue.submit(nullptr, [&](const Frame& frame) {
        if (frames != 0)
          launch_detector(frame, settings.size, settings.threshold, detections.writer());
      });
    }
  } catch (...) {
    detections.finish(0);  // The frames before the trouble are still due.
    throw;
  }
  const std::uint64_t found = detections.finish(0).delivered;
  std::cerr << "stream_frames: " << found << " detections in " << frames << " frames\n";
}

}  // namespace
}  // namespace motion

int main(int argc, char** argv) {
  return app::run_main("stream_frames", [&] {
    if (const auto settings = motion::read_settings(argc, argv)) motion::run(*settings);
    return true;
  });
}
