// Log, on the CPU backend.
#include <hoststream/log.hpp>
#include <hoststream/logger.cuh>

#include "check.hpp"

namespace {

using namespace hoststream;
using namespace std::chrono_literals;

static_assert(sizeof(Logger) == 8 && std::is_trivially_copyable_v<Logger>);

void entries_reach_a_callback() {
  const LogOptions defaults;
  CHECK(defaults.backend == Backend::cuda && !defaults.device && !defaults.on_stall);
  CHECK(defaults.capacity_bytes == 4 << 20 && defaults.file == stderr);
  CHECK(!defaults.stop_at_failed_check && defaults.stall_timeout == 2s);

  std::vector<LogLevel> levels;
  std::string texts;
  Log log(
      [&](const LogEntry& entry) {
        CHECK(entry.file == __FILE__ && entry.line > 0 && entry.block[1] + entry.thread[1] == 0);
        CHECK(std::chrono::system_clock::now() - entry.time < 60s);
        CHECK(to_string(entry).find(entry.file) != std::string::npos);
        levels.push_back(entry.level);
        texts += entry.text;
      },
      {.backend = Backend::cpu});
  const Logger logger(log.logger().handle());
  const char* const misfit = "%d";
  HOSTSTREAM_PRINTF(logger, "%s %d\n", "line", 1);
  log.drain();
  CHECK(texts == "line 1\n" && log.drain_for(60s) && !logger.stop_requested());
  HOSTSTREAM_PRINTF(logger, misfit);
  const bool held = HOSTSTREAM_CHECK(logger, misfit != nullptr, "no format");
  const bool failed = !HOSTSTREAM_CHECK(logger, misfit == nullptr);
  log.finish();
  CHECK(held && failed && log.failed_checks() == 1);
  CHECK((levels == std::vector{LogLevel::info, LogLevel::warning, LogLevel::error}));
  HOSTSTREAM_PRINTF(Logger(), "nowhere");
}

const bool added = api::add({"log", {entries_reach_a_callback}});

}  // namespace
