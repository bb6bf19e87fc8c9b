// The C functions with which host threads play a kernel's part.
#include "host_kernel/host_kernel.hpp"

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

namespace {

std::vector<Message> to_messages(const void* records, size_t count) {
  std::vector<Message> messages;
  messages.reserve(count);
  for (const auto& one : std::span(static_cast<const hoststream_message*>(records), count)) {
    require_array(one.data, one.size, "the data of a message");
    messages.emplace_back(one.data, one.size);
  }
  return messages;
}

}  // namespace

hoststream_status hoststream_channel_push(hoststream_channel* channel, int32_t partition,
                                          const void* records, size_t count, double timeout,
                                          size_t* handled) {
  return guarded([&] {
    cleared(handled, "handled");
    require_array(records, count, "records");
    const Seconds time = to_timeout(timeout);
    auto& raw = required(channel, "channel").raw;
    raw.writer(to_partition(partition));  // It refuses a tap, whose records must not be read.
    const WriteResult result =
        channel->record_bytes == HOSTSTREAM_MESSAGES
            ? push_messages(raw, to_partition(partition), to_messages(records, count), time)
            : push_records(raw, to_partition(partition), records, count, time);
    *handled = result.count;
    return to_status(result);
  });
}

hoststream_status hoststream_channel_stop_requested(hoststream_channel* channel,
                                                    int32_t* requested) {
  return guarded([&] {
    cleared(requested, "requested");
    *requested = required(channel, "channel").raw.stop_requested() ? 1 : 0;
  });
}

hoststream_status hoststream_channel_paused(hoststream_channel* channel, int32_t* paused) {
  return guarded([&] {
    cleared(paused, "paused");
    *paused = required(channel, "channel").raw.paused() ? 1 : 0;
  });
}

hoststream_status hoststream_feed_read(hoststream_feed* feed, int32_t partition, void* into,
                                       size_t most, double timeout, size_t* count) {
  return guarded([&] {
    cleared(count, "count");
    if (into == nullptr) refuse_null("into");
    const Seconds time = to_timeout(timeout);
    auto& raw = required(feed, "feed").raw;
    const WriteResult result = read_records(raw, partition, into, most, feed->record_bytes, time);
    *count = result.count;
    return result && result.count == 0 ? HOSTSTREAM_ENDED : to_status(result);
  });
}
