#include "stream_demo/monitor.hpp"

#include <cmath>
#include <future>
#include <iostream>

#include "common/prefix.hpp"
#include "common/process.hpp"

namespace demo {
namespace {

class LiveLine {
 public:
  void update(double now, const hoststream::Stats& stats) {
    const double rate = static_cast<double>(stats.delivered - delivered_) / (now - shown_at_);
    std::cerr << "\r" + std::to_string(stats.delivered) + " delivered, " + app::with_prefix(rate) +
                     "records/s, ring " + std::to_string(std::lround(stats.fill * 100)) + "% full" +
                     clear_to_end;
    shown_at_ = now;
    delivered_ = stats.delivered;
  }
  [[nodiscard]] bool due(double now) const { return now - shown_at_ >= 0.1; }
  void erase() const {
    if (shown_at_ != 0) std::cerr << '\r' << clear_to_end;
  }

 private:
  static constexpr const char* clear_to_end = "\x1b[K";
  double shown_at_ = 0;
  std::uint64_t delivered_ = 0;
};

std::exception_ptr failure_of(const std::function<void()>& step) {
  try {
    step();
  } catch (...) {
    return std::current_exception();
  }
  return nullptr;
}

}  // namespace

Summary Monitor::run(const Controls& channel, const std::function<void()>& produce) {
  Summary summary;
  start_ = Clock::now();
  auto done = std::async(std::launch::async, [&] {
    const auto from_producing = failure_of(produce);
    summary.kernel_end = elapsed();
    if (from_producing) channel.request_stop();
    const auto from_channel = failure_of(channel.finish);
    summary.failure = from_producing ? from_producing : from_channel;
    summary.seconds = elapsed();
  });

  LiveLine line;
  while (done.wait_for(std::chrono::milliseconds(2)) != std::future_status::ready) {
    const double now = elapsed();
    if (app::interrupted() || now >= settings_.duration.count() || app::stdout_closed()) stop();
    if (stopping()) channel.request_stop();
    if (settings_.live_line && line.due(now)) line.update(now, channel.stats());
  }
  line.erase();

  summary.stats = channel.stats();
  summary.stopped = stopping();
  if (any_value_) summary.first_value = first_value_;
  return summary;
}

}  // namespace demo
