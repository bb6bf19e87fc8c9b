// The C API's feeds.
#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

namespace {

template <class Handle>
auto& feed_of(Handle* feed) {
  return required(feed, "feed").raw;
}

hoststream_feed_totals to_c(const FeedStats& stats) { return {stats.written, stats.read}; }

}  // namespace

hoststream_status hoststream_feed_create(size_t record_bytes,
                                         const hoststream_feed_options* options,
                                         hoststream_channel* channel, hoststream_feed** feed) {
  return guarded([&] {
    cleared(feed, "feed");
    detail::RawChannel* shared = channel != nullptr ? &channel->raw : nullptr;
    *feed = new hoststream_feed{{record_bytes, to_options(options), shared}, record_bytes};
  });
}

hoststream_status hoststream_feed_shut_down(hoststream_feed* feed) {
  return guarded([&] {
    if (!required(feed, "feed").shut_down.exchange(true)) feed->raw.shut_down();
  });
}

void hoststream_feed_destroy(hoststream_feed* feed) { delete feed; }

hoststream_status hoststream_feed_reader(hoststream_feed* feed, int32_t partition,
                                         uint64_t* reader) {
  return guarded([&] {
    cleared(reader, "reader");
    *reader = feed_of(feed).reader(to_partition(partition)).handle;
  });
}

hoststream_status hoststream_feed_write(hoststream_feed* feed, int32_t partition,
                                        const void* records, size_t count, double timeout,
                                        size_t* written) {
  return guarded([&] {
    cleared(written, "written");
    require_array(records, count, "records");
    const WriteResult result = feed_of(feed).write(records, count, partition, to_timeout(timeout));
    *written = result.count;
    return to_status(result);
  });
}

hoststream_status hoststream_feed_close(hoststream_feed* feed) {
  return guarded([&] { feed_of(feed).close(); });
}

hoststream_status hoststream_feed_watch(hoststream_feed* feed, const hoststream_stream* streams,
                                        size_t stream_count) {
  return guarded([&] { feed_of(feed).watch(to_streams(streams, stream_count)); });
}

hoststream_status hoststream_feed_finish(hoststream_feed* feed, const hoststream_stream* streams,
                                         size_t stream_count, double timeout,
                                         hoststream_feed_totals* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    const auto outcome =
        feed_of(feed).finish_for(to_timeout(timeout), to_streams(streams, stream_count));
    if (!outcome) return HOSTSTREAM_TIMED_OUT;
    *stats = to_c(*outcome);
    return HOSTSTREAM_OK;
  });
}

hoststream_status hoststream_feed_begin_finish(hoststream_feed* feed,
                                               const hoststream_stream* streams,
                                               size_t stream_count, hoststream_wait** wait) {
  return guarded([&] {
    cleared(wait, "wait");
    *wait = new hoststream_wait{feed_of(feed).begin_finish(to_streams(streams, stream_count))};
  });
}

hoststream_status hoststream_feed_request_stop(hoststream_feed* feed) {
  return guarded([&] { feed_of(feed).request_stop(); });
}

hoststream_status hoststream_feed_cancel(hoststream_feed* feed) {
  return guarded([&] { feed_of(feed).cancel(); });
}

hoststream_status hoststream_feed_stats(const hoststream_feed* feed,
                                        hoststream_feed_totals* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    *stats = to_c(feed_of(feed).stats());
  });
}

hoststream_status hoststream_feed_partitions(const hoststream_feed* feed, int32_t* partitions) {
  return guarded([&] {
    cleared(partitions, "partitions");
    *partitions = static_cast<int32_t>(feed_of(feed).ring().partitions);
  });
}

hoststream_status hoststream_feed_capacity(const hoststream_feed* feed, size_t* records) {
  return guarded([&] {
    cleared(records, "records");
    *records = feed_of(feed).ring().capacity;
  });
}
