// The C functions of logs. They are part of hoststream::log.
#include "c_api/boundary.hpp"
#include "c_api/callbacks.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"
#include "log/reporter.hpp"
#include "system/text.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

hoststream_status hoststream_log_create(const hoststream_log_options* options,
                                        hoststream_channel** log) {
  return guarded([&] {
    auto& made = cleared(log, "log");
    const LogOptions checked = to_options(options);
    detail::log::LogChannel opened(checked, adapted(options->on_entry, options->on_entry_context));
    made = new hoststream_channel{
        .raw = std::move(detail::Access::raw(opened.channel)),
        .record_bytes = HOSTSTREAM_MESSAGES,
        .failed_checks = [reporter = opened.reporter] { return reporter->failed_checks(); }};
  });
}

hoststream_status hoststream_log_failed_checks(const hoststream_channel* log, uint64_t* count) {
  return guarded([&] {
    cleared(count, "count");
    if (!required(log, "log").failed_checks) {
      throw std::logic_error(detail::message("this channel is not a log"));
    }
    *count = log->failed_checks();
  });
}
