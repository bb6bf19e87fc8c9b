/* Calls the functions of channels and feeds, on the CPU backend. */
#include <hoststream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c_check.h"

static const int32_t values[3] = {1, 2, 3};

typedef struct {
  int32_t sum;
  int32_t answer;
  uint64_t delivered;
} Tally;

static int32_t add_up(void* context, const hoststream_records* records) {
  Tally* tally = context;
  for (size_t i = 0; i < records->count; ++i) tally->sum += ((const int32_t*)records->data)[i];
  return tally->answer;
}

static int32_t note_end(void* context, const hoststream_stats* stats) {
  ((Tally*)context)->delivered = stats->delivered;
  return 0;
}

/* The context is the cause to expect. */
static int32_t give_up(void* context, const hoststream_stall* stall) {
  CHECK(stall->cause == *(int32_t*)context && stall->partition == 0);
  CHECK(stall->duration > 0 && strlen(stall->message) > 0);
  return 1;
}

static hoststream_options cpu_options(void) {
  hoststream_options options;
  OK(hoststream_options_init(&options, sizeof options));
  options.backend = HOSTSTREAM_BACKEND_CPU;
  return options;
}

static hoststream_channel* create(size_t record_bytes, hoststream_options options) {
  hoststream_channel* channel;
  OK(hoststream_channel_create(record_bytes, &options, &channel));
  return channel;
}

static void subscribe(hoststream_channel* channel, Tally* tally) {
  hoststream_subscriber subscriber;
  OK(hoststream_subscriber_init(&subscriber, sizeof subscriber));
  subscriber.on_records = add_up;
  subscriber.on_end = note_end;
  subscriber.context = tally;
  subscriber.concurrent = 1;
  OK(hoststream_channel_subscribe(channel, &subscriber));
}

static void options_keep_their_defaults(void) {
  hoststream_options options;
  OK(hoststream_options_init(&options, sizeof options));
  CHECK(options.mode == HOSTSTREAM_MODE_ZEROCOPY);
  CHECK(options.backend == HOSTSTREAM_BACKEND_CUDA && options.device == HOSTSTREAM_CURRENT_DEVICE);
  CHECK(options.partitions == 1 && options.overflow == HOSTSTREAM_OVERFLOW_BLOCK);
  CHECK(options.wait == HOSTSTREAM_WAIT_ADAPTIVE && options.capacity_bytes == 4 << 20);
  CHECK(options.batch_bytes == 0 && options.linger == 100e-6 && options.stall_timeout == 2);
  CHECK(!options.consumer_cpus && options.consumer_cpu_count == 0);
  CHECK(!options.on_stall && !options.on_stall_context);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  hoststream_channel_destroy(create(4096, options));

  hoststream_subscriber subscriber;
  OK(hoststream_subscriber_init(&subscriber, sizeof subscriber));
  CHECK(!subscriber.on_records && !subscriber.on_end);
  CHECK(!subscriber.context && !subscriber.concurrent);

  hoststream_feed_options feed;
  OK(hoststream_feed_options_init(&feed, sizeof feed));
  CHECK(feed.capacity_bytes == 4 << 20 && feed.partitions == 1);
  CHECK(feed.backend == -1 && feed.device == -1 && feed.stall_timeout == -1);
  CHECK(!feed.on_stall && !feed.on_stall_context);
}

static void a_subscriber_sees_every_record(void) {
  hoststream_options options = cpu_options();
  options.mode = HOSTSTREAM_MODE_BATCH;
  options.wait = HOSTSTREAM_WAIT_SPIN;
  hoststream_channel* channel = create(4, options);
  Tally tally = {0, 0, 0};
  subscribe(channel, &tally);
  uint64_t writer;
  size_t count;
  OK(hoststream_channel_writer(channel, HOSTSTREAM_ALL_PARTITIONS, &writer));
  OK(hoststream_channel_capacity(channel, &count));
  CHECK(writer != 0 && count == 1 << 20);
  int32_t partitions;
  OK(hoststream_channel_partitions(channel, &partitions));
  CHECK(partitions == 1);
  OK(hoststream_channel_push(channel, 0, values, 3, HOSTSTREAM_FOREVER, &count));
  OK(hoststream_channel_drain(channel, NULL, 0, HOSTSTREAM_FOREVER));
  CHECK(count == 3 && tally.sum == 6);

  hoststream_wait* wait;
  OK(hoststream_channel_begin_drain(channel, NULL, 0, &wait));
  OK(hoststream_wait_for(wait, 60));
  hoststream_wait_destroy(wait);
  OK(hoststream_channel_begin_finish(channel, NULL, 0, &wait));
  OK(hoststream_wait_for(wait, 60));
  hoststream_wait_destroy(wait);
  hoststream_stats stats;
  OK(hoststream_channel_finish(channel, NULL, 0, 60, &stats));
  CHECK(stats.delivered == 3 && stats.dropped == 0 && stats.discarded == 0 && stats.fill == 0);
  CHECK(stats.exact && !stats.cancelled && !stats.failed && tally.delivered == 3);
  hoststream_channel_destroy(channel);
}

static void messages_are_pulled(void) {
  hoststream_channel* channel = create(HOSTSTREAM_MESSAGES, cpu_options());
  hoststream_records got;
  hoststream_lease* lease;
  int32_t fd;
  OK(hoststream_channel_fd(channel, &fd));
  CHECK(hoststream_channel_receive(channel, 0, HOSTSTREAM_RECEIVE_WILL_RETRY, &got, &lease) ==
        HOSTSTREAM_TIMED_OUT);
  CHECK(fd >= 0 && got.count == 0 && !lease);

  hoststream_message message = {"abc", 3};
  size_t count;
  OK(hoststream_channel_push(channel, HOSTSTREAM_ALL_PARTITIONS, &message, 1, 60, &count));
  OK(hoststream_channel_close(channel, NULL, 0));
  OK(hoststream_channel_receive(channel, 60, HOSTSTREAM_RECEIVE_JOIN, &got, &lease));
  CHECK(got.count == 1 && got.sequence == 0 && got.partition == 0);
  hoststream_message back;
  OK(hoststream_records_messages(&got, &back));
  CHECK(back.size == 3 && memcmp(back.data, "abc", 3) == 0);
  hoststream_lease_release(lease);
  CHECK(hoststream_channel_receive(channel, 60, 0, &got, &lease) == HOSTSTREAM_ENDED);
  hoststream_channel_destroy(channel);
}

static void a_channel_stops_drops_and_cancels(void) {
  hoststream_options options = cpu_options();
  options.capacity_bytes = 4;
  options.overflow = HOSTSTREAM_OVERFLOW_DROP;
  hoststream_channel* channel = create(4, options);
  int32_t requested;
  OK(hoststream_channel_stop_requested(channel, &requested));
  CHECK(!requested);
  OK(hoststream_channel_request_stop(channel));
  while (!requested) OK(hoststream_channel_stop_requested(channel, &requested));
  size_t count;
  hoststream_stats stats;
  OK(hoststream_channel_push(channel, 0, values, 3, 60, &count));
  OK(hoststream_channel_cancel(channel));
  OK(hoststream_channel_finish(channel, NULL, 0, 60, &stats));
  OK(hoststream_channel_shut_down(channel));
  OK(hoststream_channel_stats(channel, &stats));
  CHECK(count == 3 && stats.dropped == 2 && stats.discarded == 1 && stats.cancelled);
  hoststream_channel_destroy(channel);
}

static void a_feed_is_written_and_read(void) {
  hoststream_channel* channel = create(4, cpu_options());
  hoststream_feed_options options;
  OK(hoststream_feed_options_init(&options, sizeof options));
  options.capacity_bytes = 8;
  hoststream_feed* feed;
  OK(hoststream_feed_create(4, &options, channel, &feed));
  uint64_t reader;
  size_t count;
  OK(hoststream_feed_reader(feed, HOSTSTREAM_ALL_PARTITIONS, &reader));
  OK(hoststream_feed_capacity(feed, &count));
  CHECK(reader != 0 && count == 2);
  int32_t partitions;
  OK(hoststream_feed_partitions(feed, &partitions));
  CHECK(partitions == 1);
  CHECK(hoststream_feed_write(feed, 0, values, 3, 0, &count) == HOSTSTREAM_TIMED_OUT && count == 2);
  int32_t into[3];
  OK(hoststream_feed_read(feed, 0, into, 1, 60, &count));
  OK(hoststream_feed_read(feed, 0, into + 1, 2, 60, &count));
  CHECK(count == 1 && into[0] == 1 && into[1] == 2);
  OK(hoststream_feed_close(feed));
  CHECK(hoststream_feed_read(feed, 0, into, 3, 60, &count) == HOSTSTREAM_ENDED);

  const hoststream_stream stream = NULL; /* The CPU backend takes none. */
  CHECK(hoststream_feed_watch(feed, &stream, 1) < 0);
  hoststream_wait* wait;
  OK(hoststream_feed_begin_finish(feed, NULL, 0, &wait));
  OK(hoststream_wait_for(wait, 60));
  hoststream_wait_destroy(wait);
  hoststream_feed_totals totals;
  OK(hoststream_feed_finish(feed, NULL, 0, 60, &totals));
  CHECK(totals.written == 2 && totals.read == 2);
  hoststream_feed_destroy(feed);
  hoststream_channel_destroy(channel);
}

static void on_stall_ends_a_wait(void) {
  int32_t no_consumer = HOSTSTREAM_STALL_NO_CONSUMER;
  hoststream_options options = cpu_options();
  options.capacity_bytes = 4;
  options.stall_timeout = 0.01;
  options.on_stall = give_up;
  options.on_stall_context = &no_consumer;
  hoststream_channel* channel = create(4, options);
  size_t count;
  CHECK(hoststream_channel_push(channel, 0, values, 3, HOSTSTREAM_FOREVER, &count) ==
        HOSTSTREAM_STOPPED);
  hoststream_channel_destroy(channel);

  int32_t no_reader = HOSTSTREAM_STALL_READER;
  hoststream_feed_options alone;
  OK(hoststream_feed_options_init(&alone, sizeof alone));
  alone.capacity_bytes = 4;
  alone.backend = HOSTSTREAM_BACKEND_CPU;
  alone.stall_timeout = 0.01;
  alone.on_stall = give_up;
  alone.on_stall_context = &no_reader;
  hoststream_feed* feed;
  OK(hoststream_feed_create(4, &alone, NULL, &feed));
  CHECK(hoststream_feed_write(feed, 0, values, 3, 60, &count) == HOSTSTREAM_STOPPED);
  OK(hoststream_feed_request_stop(feed));
  OK(hoststream_feed_cancel(feed));
  OK(hoststream_feed_shut_down(feed));
  hoststream_feed_totals totals;
  OK(hoststream_feed_stats(feed, &totals));
  CHECK(count == 1 && totals.written == 1 && totals.read == 0);
  hoststream_feed_destroy(feed);
}

static void failures_keep_their_statuses(void) {
  hoststream_options options = cpu_options();
  hoststream_channel* channel;
  CHECK(hoststream_channel_create(0, &options, &channel) == HOSTSTREAM_ERROR_INVALID_ARGUMENT);
  CHECK(strlen(hoststream_last_error()) > 0 && hoststream_last_cuda_error() == 0);

  Tally tally = {0, 1, 0};
  size_t count;
  int32_t fd;
  channel = create(4, options);
  subscribe(channel, &tally);
  CHECK(hoststream_channel_fd(channel, &fd) == HOSTSTREAM_ERROR_USAGE);
  OK(hoststream_channel_push(channel, 0, values, 1, 60, &count));
  CHECK(hoststream_channel_drain(channel, NULL, 0, 60) == HOSTSTREAM_ERROR_CALLBACK);
  hoststream_channel_destroy(channel);

  static const char text[65537] = "";
  const hoststream_message message = {text, sizeof text};
  hoststream_stats stats;
  channel = create(HOSTSTREAM_MESSAGES, options);
  OK(hoststream_channel_push(channel, 0, &message, 1, 60, &count));
  CHECK(hoststream_channel_finish(channel, NULL, 0, 60, &stats) == HOSTSTREAM_ERROR_TOO_LONG);
  hoststream_channel_destroy(channel);
}

static void the_library_answers_for_itself(void) {
  size_t freed;
  OK(hoststream_trim_cache(&freed));
  OK(hoststream_trim_cache(&freed));
  CHECK(freed == 0 && strchr(hoststream_version(), '.') && hoststream_layout_version() > 0);
  CHECK(HOSTSTREAM_FOREVER == 1e300);
  hoststream_channel_destroy(NULL);
  hoststream_feed_destroy(NULL);
  hoststream_lease_release(NULL);
  hoststream_wait_destroy(NULL);
}

int main(void) {
  options_keep_their_defaults();
  a_subscriber_sees_every_record();
  messages_are_pulled();
  a_channel_stops_drops_and_cancels();
  a_feed_is_written_and_read();
  on_stall_ends_a_wait();
  failures_keep_their_statuses();
  the_library_answers_for_itself();
  return 0;
}
