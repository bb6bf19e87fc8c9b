// The C API's channels, with their leases and waits, and the calls that need no handle.
#include <hoststream/channel.hpp>
#include <hoststream/version.hpp>
#include <memory>

#include "c_api/boundary.hpp"
#include "c_api/callbacks.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"
#include "system/text.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

namespace {

template <class Handle>
auto& raw(Handle* channel) {
  return required(channel, "channel").raw;
}

detail::Receiving to_receiving(std::uint32_t flags) {
  if (flags > (HOSTSTREAM_RECEIVE_JOIN | HOSTSTREAM_RECEIVE_WILL_RETRY)) {
    throw std::invalid_argument(
        detail::message("flags is ", flags, "; allowed: 0, or HOSTSTREAM_RECEIVE_ flags"));
  }
  return {.join_bytes = (flags & HOSTSTREAM_RECEIVE_JOIN) != 0 ? SIZE_MAX : 0,
          .will_retry = (flags & HOSTSTREAM_RECEIVE_WILL_RETRY) != 0};
}

}  // namespace

const char* hoststream_version() { return HOSTSTREAM_VERSION; }
uint32_t hoststream_layout_version() { return detail::layout_version; }

hoststream_status hoststream_trim_cache(size_t* freed_bytes) {
  return guarded([&] {
    size_t& freed = cleared(freed_bytes, "freed_bytes");
    freed = trim_cache();
  });
}

hoststream_status hoststream_channel_create(size_t record_bytes, const hoststream_options* options,
                                            hoststream_channel** channel) {
  return guarded([&] {
    auto& made = cleared(channel, "channel");
    const bool messages = record_bytes == HOSTSTREAM_MESSAGES;
    const detail::RecordFormat format{messages ? sizeof(Message) : record_bytes, messages};
    made = new hoststream_channel{{format, to_options(options), {}}, record_bytes};
  });
}

hoststream_status hoststream_channel_shut_down(hoststream_channel* channel) {
  return guarded([&] {
    if (!required(channel, "channel").shut_down.exchange(true)) channel->raw.shut_down();
  });
}

void hoststream_channel_destroy(hoststream_channel* channel) { delete channel; }

hoststream_status hoststream_channel_writer(hoststream_channel* channel, int32_t partition,
                                            uint64_t* writer) {
  return guarded([&] {
    uint64_t& handle = cleared(writer, "writer");
    handle = raw(channel).writer(to_partition(partition));
  });
}

hoststream_status hoststream_channel_subscribe(hoststream_channel* channel,
                                               const hoststream_subscriber* subscriber) {
  return guarded([&] {
    const hoststream_subscriber given = to_subscriber(subscriber);
    raw(channel).subscribe(
        adapted(given.on_records, given.context),
        {.concurrent = given.concurrent != 0, .on_end = adapted(given.on_end, given.context)});
  });
}

hoststream_status hoststream_channel_receive(hoststream_channel* channel, double timeout,
                                             uint32_t flags, hoststream_records* records,
                                             hoststream_lease** lease) {
  return guarded([&] {
    cleared(lease, "lease");
    cleared(records, "records");
    auto held = std::make_unique<hoststream_lease>();  // First, so that a failure loses no records.
    held->raw = raw(channel).receive(to_timeout(timeout), to_receiving(flags));
    if (held->raw.is(detail::Received::timed_out)) return HOSTSTREAM_TIMED_OUT;
    if (held->raw.is(detail::Received::ended)) return HOSTSTREAM_ENDED;
    *records = to_c(held->raw.records());
    *lease = held.release();
    return HOSTSTREAM_OK;
  });
}

void hoststream_lease_release(hoststream_lease* lease) { delete lease; }

hoststream_status hoststream_records_messages(const hoststream_records* records,
                                              hoststream_message* messages) {
  return guarded([&] {
    const hoststream_records& given = required(records, "records");
    require_array(given.data, given.count, "the data of records");
    require_array(messages, given.count, "messages");
    for (const Message message : Records<Message>({.data = given.data, .count = given.count})) {
      *messages++ = {message.data(), message.size()};
    }
  });
}

hoststream_status hoststream_channel_fd(hoststream_channel* channel, int32_t* fd) {
  return guarded([&] {
    required(fd, "fd") = -1;
    *fd = raw(channel).fd();
  });
}

hoststream_status hoststream_channel_close(hoststream_channel* channel,
                                           const hoststream_stream* streams, size_t stream_count) {
  return guarded([&] { raw(channel).close(to_streams(streams, stream_count)); });
}

hoststream_status hoststream_channel_drain(hoststream_channel* channel,
                                           const hoststream_stream* streams, size_t stream_count,
                                           double timeout) {
  return guarded([&] {
    const bool done =
        raw(channel).drain_for(to_timeout(timeout), to_streams(streams, stream_count));
    return done ? HOSTSTREAM_OK : HOSTSTREAM_TIMED_OUT;
  });
}

hoststream_status hoststream_channel_finish(hoststream_channel* channel,
                                            const hoststream_stream* streams, size_t stream_count,
                                            double timeout, hoststream_stats* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    const auto outcome =
        raw(channel).finish_for(to_timeout(timeout), to_streams(streams, stream_count));
    if (!outcome) return HOSTSTREAM_TIMED_OUT;
    *stats = to_c(*outcome);
    return HOSTSTREAM_OK;
  });
}

hoststream_status hoststream_channel_request_stop(hoststream_channel* channel) {
  return guarded([&] { raw(channel).request_stop(); });
}

hoststream_status hoststream_channel_cancel(hoststream_channel* channel) {
  return guarded([&] { raw(channel).cancel(); });
}

hoststream_status hoststream_channel_stats(const hoststream_channel* channel,
                                           hoststream_stats* stats) {
  return guarded([&] {
    cleared(stats, "stats");
    *stats = to_c(raw(channel).stats());
  });
}

hoststream_status hoststream_channel_partition_stats(const hoststream_channel* channel,
                                                     int32_t partition, hoststream_stats* stats,
                                                     hoststream_pressure* pressure) {
  return guarded([&] {
    cleared(stats, "stats");
    cleared(pressure, "pressure");
    const Stats found =
        to_partition(partition) ? raw(channel).partition_stats(partition) : raw(channel).stats();
    *stats = to_c(found);
    *pressure = {found.blocked.count(), found.peak_fill};
  });
}

hoststream_status hoststream_channel_partitions(const hoststream_channel* channel,
                                                int32_t* partitions) {
  return guarded([&] {
    cleared(partitions, "partitions");
    *partitions = raw(channel).partitions();
  });
}

hoststream_status hoststream_channel_capacity(const hoststream_channel* channel, size_t* records) {
  return guarded([&] {
    cleared(records, "records");
    *records = raw(channel).capacity();
  });
}

hoststream_status hoststream_channel_begin_drain(hoststream_channel* channel,
                                                 const hoststream_stream* streams,
                                                 size_t stream_count, hoststream_wait** wait) {
  return guarded([&] {
    cleared(wait, "wait");
    *wait = new hoststream_wait{raw(channel).begin_drain(to_streams(streams, stream_count))};
  });
}

hoststream_status hoststream_channel_begin_finish(hoststream_channel* channel,
                                                  const hoststream_stream* streams,
                                                  size_t stream_count, hoststream_wait** wait) {
  return guarded([&] {
    cleared(wait, "wait");
    *wait = new hoststream_wait{raw(channel).begin_finish(to_streams(streams, stream_count))};
  });
}

hoststream_status hoststream_wait_for(hoststream_wait* wait, double timeout) {
  return guarded([&] {
    const bool done = required(wait, "wait").resume(to_timeout(timeout));
    return done ? HOSTSTREAM_OK : HOSTSTREAM_TIMED_OUT;
  });
}

void hoststream_wait_destroy(hoststream_wait* wait) { delete wait; }
