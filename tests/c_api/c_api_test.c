/* The C API from C99, on the CPU backend. */
#include <hoststream.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == HOSTSTREAM_OK)
#define FAILS(call, status, words) \
  CHECK((call) == HOSTSTREAM_ERROR_##status && strstr(hoststream_last_error(), words) != NULL)
#define ALL HOSTSTREAM_ALL_PARTITIONS
#define FOREVER HOSTSTREAM_FOREVER

enum { many = 100000 };
static uint32_t numbers[many];

static void check(int passed, const char* text, int line) {
  if (passed) return;
  fprintf(stderr, "line %d: %s\nlast error: %s\n", line, text, hoststream_last_error());
  abort();
}

static hoststream_options cpu_options(void) {
  hoststream_options options;
  OK(hoststream_options_init(&options, sizeof options));
  options.backend = HOSTSTREAM_BACKEND_CPU;
  options.capacity_bytes = 4096;
  return options;
}

static hoststream_channel* make_channel(size_t record_bytes, hoststream_options options) {
  hoststream_channel* channel;
  OK(hoststream_channel_create(record_bytes, &options, &channel));
  return channel;
}

static void push(hoststream_channel* channel, const void* records, size_t count) {
  size_t handled;
  OK(hoststream_channel_push(channel, ALL, records, count, FOREVER, &handled));
  CHECK(handled == count);
}

static void* produce(void* channel) {
  push(channel, numbers, 7); /* So that later claims cross the ring's end. */
  push(channel, numbers + 7, many - 7);
  OK(hoststream_channel_close(channel, NULL, 0));
  return NULL;
}

static void pulling_brings_every_record_in_order(int32_t mode, uint32_t flags) {
  hoststream_options options = cpu_options();
  options.mode = mode;
  hoststream_channel* channel = make_channel(4, options);
  pthread_t producer;
  CHECK(pthread_create(&producer, NULL, produce, channel) == 0);

  hoststream_records got;
  hoststream_lease* lease;
  hoststream_status status;
  size_t seen = 0;
  while ((status = hoststream_channel_receive(channel, FOREVER, flags, &got, &lease)) == 0) {
    CHECK(got.sequence == seen && memcmp(got.data, numbers + seen, got.count * 4) == 0);
    seen += got.count;
    hoststream_lease_release(lease);
  }
  CHECK(status == HOSTSTREAM_ENDED && lease == NULL && seen == many);
  pthread_join(producer, NULL);
  hoststream_stats stats;
  OK(hoststream_channel_finish(channel, NULL, 0, FOREVER, &stats));
  CHECK(stats.delivered == many && stats.exact);
  hoststream_channel_destroy(channel);
}

static int32_t count_records(void* count, const hoststream_records* records) {
  *(size_t*)count += records->count;
  return *(size_t*)count > many ? 7 : 0;
}

static void a_callback_sees_records_and_can_fail_the_channel(void) {
  hoststream_channel* channel = make_channel(4, cpu_options());
  size_t count = 0;
  hoststream_subscriber subscriber;
  OK(hoststream_subscriber_init(&subscriber, sizeof subscriber));
  FAILS(hoststream_channel_subscribe(channel, &subscriber), INVALID_ARGUMENT, "on_records");
  subscriber.on_records = count_records;
  subscriber.context = &count;
  OK(hoststream_channel_subscribe(channel, &subscriber));
  push(channel, numbers, many);
  OK(hoststream_channel_drain(channel, NULL, 0, FOREVER));
  CHECK(count == many);

  push(channel, numbers, 1);
  hoststream_stats stats;
  FAILS(hoststream_channel_finish(channel, NULL, 0, FOREVER, &stats), CALLBACK, "returned 7");
  OK(hoststream_channel_shut_down(channel));
  OK(hoststream_channel_stats(channel, &stats));
  CHECK(stats.delivered == many && stats.discarded == 1);
  hoststream_channel_destroy(channel);
}

static void a_wait_in_slices_notices_that_it_waits_for_itself(void) {
  hoststream_channel* channel = make_channel(4, cpu_options());
  hoststream_records got;
  hoststream_lease* lease;
  CHECK(hoststream_channel_receive(channel, 0, 0, &got, &lease) == HOSTSTREAM_TIMED_OUT);
  push(channel, numbers, 1);
  hoststream_wait* wait;
  hoststream_status status;
  OK(hoststream_channel_begin_drain(channel, NULL, 0, &wait));
  while ((status = hoststream_wait_for(wait, 0.001)) == HOSTSTREAM_TIMED_OUT) continue;
  FAILS(status, USAGE, "cannot succeed");
  hoststream_channel_destroy(channel);
  hoststream_wait_destroy(wait);
}

static void a_lease_of_messages_outlives_its_channel(void) {
  hoststream_channel* channel = make_channel(HOSTSTREAM_MESSAGES, cpu_options());
  hoststream_message message = {"hello", 5};
  push(channel, &message, 1);
  hoststream_records got;
  hoststream_lease* lease;
  OK(hoststream_channel_receive(channel, FOREVER, 0, &got, &lease));
  hoststream_channel_destroy(channel);
  CHECK(got.count == 1);
  OK(hoststream_records_messages(&got, &message));
  CHECK(message.size == 5 && memcmp(message.data, "hello", 5) == 0);
  hoststream_lease_release(lease);
}

static void a_feed_is_read_to_its_end(void) {
  hoststream_feed_options options;
  OK(hoststream_feed_options_init(&options, sizeof options));
  options.backend = HOSTSTREAM_BACKEND_CPU;
  hoststream_feed* feed;
  OK(hoststream_feed_create(4, &options, NULL, &feed));
  uint32_t into[16];
  size_t count;
  CHECK(hoststream_feed_read(feed, 0, into, 16, 0, &count) == HOSTSTREAM_TIMED_OUT);
  OK(hoststream_feed_write(feed, 0, numbers, 10, FOREVER, &count));
  OK(hoststream_feed_close(feed));
  FAILS(hoststream_feed_write(feed, 0, numbers, 1, 0, &count), USAGE, "closed");
  OK(hoststream_feed_read(feed, 0, into, 16, FOREVER, &count));
  CHECK(count == 10 && memcmp(into, numbers, 40) == 0);
  CHECK(hoststream_feed_read(feed, 0, into, 16, FOREVER, &count) == HOSTSTREAM_ENDED);
  hoststream_feed_totals totals;
  OK(hoststream_feed_finish(feed, NULL, 0, FOREVER, &totals));
  CHECK(totals.written == 10 && totals.read == 10);
  hoststream_feed_destroy(feed);
}

static void options_of_another_size_are_refused(void) {
  hoststream_options options = cpu_options();
  hoststream_channel* channel;
  FAILS(hoststream_options_init(&options, sizeof options + 8), INVALID_ARGUMENT, "compile again");
  options.struct_size = 0;
  FAILS(hoststream_channel_create(4, &options, &channel), INVALID_ARGUMENT, "_init");
  CHECK(channel == NULL);
  hoststream_channel_destroy(NULL);
}

static void bad_arguments_are_named(void) {
  hoststream_options options = cpu_options();
  hoststream_channel* channel;
  FAILS(hoststream_channel_create(4, NULL, &channel), INVALID_ARGUMENT, "options is null");
  FAILS(hoststream_channel_create(4, &options, NULL), INVALID_ARGUMENT, "channel is null");
  FAILS(hoststream_channel_create(0, &options, &channel), INVALID_ARGUMENT, "record size");
  options.mode = 256;
  FAILS(hoststream_channel_create(4, &options, &channel), INVALID_ARGUMENT, "mode is 256");
  FAILS(hoststream_channel_cancel(NULL), INVALID_ARGUMENT, "channel is null");
  FAILS(hoststream_feed_close(NULL), INVALID_ARGUMENT, "feed is null");
  FAILS(hoststream_wait_for(NULL, 0), INVALID_ARGUMENT, "wait is null");

  channel = make_channel(4, cpu_options());
  uint64_t writer;
  hoststream_records got;
  hoststream_lease* lease;
  FAILS(hoststream_channel_writer(channel, 1, &writer), INVALID_ARGUMENT, "partition is 1");
  FAILS(hoststream_channel_writer(channel, 0, NULL), INVALID_ARGUMENT, "writer is null");
  FAILS(hoststream_channel_close(channel, NULL, 1), INVALID_ARGUMENT, "streams is null");
  FAILS(hoststream_channel_receive(channel, -1, 0, &got, &lease), INVALID_ARGUMENT, "timeout");
  FAILS(hoststream_channel_receive(channel, 0, 4, &got, &lease), INVALID_ARGUMENT, "flags");
  hoststream_channel_destroy(channel);
}

static int32_t never_called(void* context, const hoststream_records* records) {
  (void)context;
  (void)records;
  abort();
}

static void a_tap_and_a_channel_refuse_each_others_calls(void) {
  hoststream_tap_options options;
  hoststream_listen_options listening;
  hoststream_channel* tap;
  hoststream_listener* listener;
  uint64_t writer;
  size_t size;
  OK(hoststream_tap_options_init(&options, sizeof options));
  options.backend = HOSTSTREAM_BACKEND_CPU;
  options.capacity_bytes = 4096;
  OK(hoststream_tap_create(&options, &tap));
  FAILS(hoststream_channel_writer(tap, ALL, &writer), USAGE, "a tap has no writers");
  FAILS(hoststream_channel_push(tap, ALL, "a", 1, 0, &size), USAGE, "a tap has no writers");
  OK(hoststream_listen_options_init(&listening, sizeof listening));
  FAILS(hoststream_channel_listen(tap, never_called, NULL, &listening, &listener), USAGE,
        "no listeners");
  FAILS(hoststream_tap_send(tap, NULL, numbers, 4096, 0), TOO_LONG, "3968");
  FAILS(hoststream_tap_send(tap, NULL, NULL, 1, 0), INVALID_ARGUMENT, "null");
  FAILS(hoststream_tap_send_strided(tap, NULL, numbers, 4, NULL, NULL, 1, 0), INVALID_ARGUMENT,
        "shape is null");
  hoststream_channel_destroy(tap);

  hoststream_channel* channel = make_channel(4, cpu_options());
  FAILS(hoststream_tap_send(channel, NULL, numbers, 4, 0), USAGE, "not a tap");
  FAILS(hoststream_tap_max_size(channel, &size), USAGE, "not a tap");
  hoststream_channel_destroy(channel);
}

int main(void) {
  for (uint32_t i = 0; i < many; ++i) numbers[i] = i * 2654435761U;
  pulling_brings_every_record_in_order(HOSTSTREAM_MODE_ZEROCOPY, 0);
  pulling_brings_every_record_in_order(HOSTSTREAM_MODE_ZEROCOPY, HOSTSTREAM_RECEIVE_JOIN);
  pulling_brings_every_record_in_order(HOSTSTREAM_MODE_BATCH, HOSTSTREAM_RECEIVE_JOIN);
  a_callback_sees_records_and_can_fail_the_channel();
  a_wait_in_slices_notices_that_it_waits_for_itself();
  a_lease_of_messages_outlives_its_channel();
  a_feed_is_read_to_its_end();
  options_of_another_size_are_refused();
  bad_arguments_are_named();
  a_tap_and_a_channel_refuse_each_others_calls();
  puts("passed");
  return 0;
}
