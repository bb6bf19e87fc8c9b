// The C API's listeners.
#include "c_api/boundary.hpp"
#include "c_api/callbacks.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"
#include "listeners/listener_thread.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

namespace {

hoststream_listener_totals totals_of(const ListenerStats& stats) {
  return {stats.delivered, stats.dropped, stats.failed ? 1 : 0, stats.cancelled ? 1 : 0};
}

}  // namespace

hoststream_status hoststream_channel_listen(hoststream_channel* channel,
                                            hoststream_on_records on_records, void* context,
                                            const hoststream_listen_options* options,
                                            hoststream_listener** listener) {
  return guarded([&] {
    auto& made = cleared(listener, "listener");
    if (on_records == nullptr) refuse_null("on_records");
    const auto callback = [all_at_once =
                               adapted(on_records, context)](const detail::RawRecords& records) {
      std::size_t done = 0;
      all_at_once(records, {}, done);
    };
    made = new hoststream_listener{
        required(channel, "channel").raw.listen(callback, to_options(options))};
  });
}

hoststream_status hoststream_listener_stats(const hoststream_listener* listener,
                                            hoststream_listener_totals* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    *stats = totals_of(required(listener, "listener").listener.stats());
  });
}

hoststream_status hoststream_listener_finish(hoststream_listener* listener, double timeout,
                                             hoststream_listener_totals* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    const auto outcome = required(listener, "listener").listener.finish_for(to_timeout(timeout));
    if (!outcome) return HOSTSTREAM_TIMED_OUT;
    *stats = totals_of(*outcome);
    return HOSTSTREAM_OK;
  });
}

hoststream_status hoststream_listener_detach(hoststream_listener* listener, double timeout) {
  return guarded([&] {
    detail::ListenerThread& thread = *required(listener, "listener").thread;
    const bool done = thread.in_forked_child() || thread.detach(to_timeout(timeout));
    return done ? HOSTSTREAM_OK : HOSTSTREAM_TIMED_OUT;
  });
}

void hoststream_listener_destroy(hoststream_listener* listener) { delete listener; }
