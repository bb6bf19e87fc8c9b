// The C++ side of view_rate.py: the same loop over the same kind of channel.
#include <hoststream.h>

#include <chrono>
#include <cstdint>

/// Returns the seconds from the launch to the end, or -1 after an error.
extern "C" double sum_views(void (*launch)(std::uint64_t writer), std::uint32_t flags,
                            std::uint64_t* total) {
  hoststream_options options;
  hoststream_channel* channel = nullptr;
  std::uint64_t writer = 0;
  if (hoststream_options_init(&options, sizeof options) != HOSTSTREAM_OK ||
      hoststream_channel_create(16, &options, &channel) != HOSTSTREAM_OK) {
    return -1;
  }
  hoststream_channel_writer(channel, HOSTSTREAM_ALL_PARTITIONS, &writer);

  const auto started = std::chrono::steady_clock::now();
  launch(writer);
  hoststream_stream stream = nullptr;
  hoststream_status status = hoststream_channel_close(channel, &stream, 1);
  std::uint64_t sum = 0;
  while (status == HOSTSTREAM_OK) {
    hoststream_records records;
    hoststream_lease* lease = nullptr;
    status = hoststream_channel_receive(channel, HOSTSTREAM_FOREVER, flags, &records, &lease);
    const auto* words = static_cast<const std::uint64_t*>(records.data);
    for (std::size_t i = 0; i < 2 * records.count; ++i) sum += words[i];
    hoststream_lease_release(lease);
  }
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - started;

  hoststream_stats stats;
  if (status == HOSTSTREAM_ENDED) {
    status = hoststream_channel_finish(channel, nullptr, 0, HOSTSTREAM_FOREVER, &stats);
  }
  hoststream_channel_destroy(channel);
  *total = sum;
  return status == HOSTSTREAM_OK ? took.count() : -1;
}
