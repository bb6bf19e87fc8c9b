#include "c_api/callbacks.hpp"

#include <cxxabi.h>
#include <unistd.h>

#include "c_api/boundary.hpp"
#include "system/text.hpp"

namespace hoststream::c_api {
namespace {

static_assert(HOSTSTREAM_STALL_CALLBACK == static_cast<int>(StallCause::callback) &&
              HOSTSTREAM_STALL_LEASE == static_cast<int>(StallCause::lease) &&
              HOSTSTREAM_STALL_NO_CONSUMER == static_cast<int>(StallCause::no_consumer) &&
              HOSTSTREAM_STALL_COPY == static_cast<int>(StallCause::copy) &&
              HOSTSTREAM_STALL_PRODUCER == static_cast<int>(StallCause::producer) &&
              HOSTSTREAM_STALL_READER == static_cast<int>(StallCause::reader) &&
              HOSTSTREAM_STALL_RESERVATION == static_cast<int>(StallCause::reservation) &&
              HOSTSTREAM_STALL_OPEN_FEED == static_cast<int>(StallCause::open_feed) &&
              HOSTSTREAM_STALL_LISTENER == static_cast<int>(StallCause::listener) &&
              HOSTSTREAM_STALL_OTHER_WORK == static_cast<int>(StallCause::other_work));
static_assert(HOSTSTREAM_LOG_INFO == static_cast<int>(LogLevel::info) &&
              HOSTSTREAM_LOG_WARNING == static_cast<int>(LogLevel::warning) &&
              HOSTSTREAM_LOG_ERROR == static_cast<int>(LogLevel::error));

/// An exiting Python ends, with pthread_exit, any thread that asks for its lock. Unwinding one of
/// ours would abort the process, so the thread sleeps here until the process is gone.
template <class Argument>
std::int32_t call(std::int32_t (*callback)(void*, Argument*), void* context, Argument* argument) {
#ifdef __GLIBCXX__
  try {
    return callback(context, argument);
  } catch (const abi::__forced_unwind&) {
    while (true) pause();
  }
#else
  return callback(context, argument);
#endif
}

[[noreturn]] void fail(const char* callback, std::int32_t answer) {
  throw CallbackFailure(detail::message("the callback ", callback, " returned ", answer));
}

}  // namespace

detail::RawCallback adapted(hoststream_on_records on_records, void* context) {
  return [=](const detail::RawRecords& records, const detail::Interrupt&, std::size_t& done) {
    const hoststream_records shown = to_c(records);
    if (const auto answer = call(on_records, context, &shown)) fail("on_records", answer);
    done = records.count;
  };
}

detail::Launch adapted(hoststream_launch launch, void* context) {
  return [=](detail::Stream stream) {
    if (const auto answer = call(launch, context, stream)) fail("launch", answer);
  };
}

std::function<void(const Stats&)> adapted(hoststream_on_end on_end, void* context) {
  if (on_end == nullptr) return {};
  return [=](const Stats& stats) {
    const hoststream_stats shown = to_c(stats);
    if (const auto answer = call(on_end, context, &shown)) fail("on_end", answer);
  };
}

std::function<void(const Stall&)> adapted(hoststream_on_stall on_stall, void* context) {
  if (on_stall == nullptr) return {};
  return [=](const Stall& stall) {
    const hoststream_stall shown{static_cast<std::int32_t>(stall.cause), stall.partition,
                                 stall.duration.count(), stall.message.c_str()};
    const auto answer = call(on_stall, context, &shown);
    if (answer < 0) fail("on_stall", answer);
    if (answer > 0) stall.cancel();
  };
}

std::function<void(const LogEntry&)> adapted(hoststream_on_entry on_entry, void* context) {
  if (on_entry == nullptr) return {};
  return [=](const LogEntry& entry) {
    const std::string file(entry.file);
    const std::string text(entry.text);
    const hoststream_log_entry shown{
        static_cast<std::int32_t>(entry.level),
        entry.line,
        entry.block[0],
        entry.block[1],
        entry.block[2],
        entry.thread[0],
        entry.thread[1],
        entry.thread[2],
        std::chrono::nanoseconds(entry.time.time_since_epoch()).count(),
        file.c_str(),
        text.c_str(),
        text.size()};
    if (const auto answer = call(on_entry, context, &shown)) fail("on_entry", answer);
  };
}

}  // namespace hoststream::c_api
