/* Calls the functions of residents, listeners, sinks, taps and logs, on the CPU backend. */
#include <hoststream.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "c_check.h"

typedef struct {
  hoststream_channel* channel;
  int32_t slices;
  int32_t last_slices;
} Job;

static int32_t run_slice(void* context, hoststream_stream stream) {
  Job* job = context;
  int32_t leave = 0;
  int32_t paused = 0;
  CHECK(stream == NULL);
  if (++job->slices == 3) OK(hoststream_channel_request_stop(job->channel));
  while (!leave) OK(hoststream_channel_stop_requested(job->channel, &leave));
  OK(hoststream_channel_paused(job->channel, &paused));
  job->last_slices += !paused;
  return 0;
}

static int32_t refuse(void* context, hoststream_stream stream) {
  (void)context;
  (void)stream;
  return 7;
}

static hoststream_status run(hoststream_launch launch, Job* job) {
  hoststream_options options;
  hoststream_slice_options slices;
  hoststream_resident* resident = NULL;
  hoststream_stats stats;
  OK(hoststream_options_init(&options, sizeof options));
  OK(hoststream_slice_options_init(&slices, sizeof slices));
  CHECK(slices.struct_size == sizeof slices && slices.slice == 0.002);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  OK(hoststream_channel_create(4, &options, &job->channel));
  CHECK(hoststream_resident_create(job->channel, NULL, job, &slices, &resident) ==
        HOSTSTREAM_ERROR_INVALID_ARGUMENT);
  OK(hoststream_resident_create(job->channel, launch, job, &slices, &resident));
  const hoststream_status status =
      hoststream_channel_finish(job->channel, NULL, 0, HOSTSTREAM_FOREVER, &stats);
  hoststream_resident_destroy(resident);
  hoststream_resident_destroy(NULL);
  hoststream_channel_destroy(job->channel);
  return status;
}

typedef struct {
  int32_t id;
  float place[2];
} Hit;

static const size_t pair[] = {2};
static const hoststream_field hit_members[] = {
    {.name = "id", .offset = 0, .bytes = 4, .scalar = "<i4"},
    {.name = "place", .offset = 4, .bytes = 8, .scalar = "<f4", .shape = pair, .axes = 1}};
static const hoststream_field hit = {
    .bytes = sizeof(Hit), .members = hit_members, .member_count = 2};

static int32_t count_records(void* context, const hoststream_records* records) {
  *(size_t*)context += records->count;
  return 0;
}

static void listen_and_record(void) {
  const Hit hits[3] = {{1, {2, 3}}, {4, {5, 6}}, {7, {8, 9}}};
  const char* const path = "api_test.npy";
  hoststream_options options;
  hoststream_listen_options listening;
  hoststream_channel* channel = NULL;
  hoststream_listener* listener = NULL;
  hoststream_sink* sink = NULL;
  size_t heard = 0;
  size_t pushed = 0;
  OK(hoststream_options_init(&options, sizeof options));
  OK(hoststream_listen_options_init(&listening, sizeof listening));
  CHECK(listening.overflow == HOSTSTREAM_OVERFLOW_BLOCK && listening.capacity_bytes == 4 << 20);
  CHECK(listening.min_records == 1 && listening.max_delay == HOSTSTREAM_FOREVER);
  CHECK(HOSTSTREAM_STALL_LISTENER == 8);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  OK(hoststream_channel_create(sizeof(Hit), &options, &channel));
  OK(hoststream_channel_listen(channel, count_records, &heard, &listening, &listener));
  OK(hoststream_npy_sink(path, &hit, 1, &sink));
  OK(hoststream_sink_attach(sink, channel));
  OK(hoststream_channel_push(channel, 0, hits, 3, HOSTSTREAM_FOREVER, &pushed));

  hoststream_listener_totals totals;
  hoststream_stats stats;
  hoststream_pressure pressure;
  CHECK(hoststream_listener_finish(listener, 0, &totals) == HOSTSTREAM_TIMED_OUT);
  OK(hoststream_channel_finish(channel, NULL, 0, HOSTSTREAM_FOREVER, &stats));
  OK(hoststream_channel_partition_stats(channel, 0, &stats, &pressure));
  CHECK(stats.delivered == 3 && pressure.blocked == 0 && pressure.peak_fill > 0);
  OK(hoststream_listener_finish(listener, HOSTSTREAM_FOREVER, &totals));
  OK(hoststream_listener_detach(listener, HOSTSTREAM_FOREVER));
  OK(hoststream_listener_stats(listener, &totals));
  CHECK(heard == 3 && totals.delivered == 3 && totals.dropped == 0 && !totals.failed &&
        !totals.cancelled);

  uint64_t stored = 0;
  const char* name = NULL;
  OK(hoststream_sink_write(sink, 0, hits, 2));
  OK(hoststream_sink_flush(sink));
  OK(hoststream_sink_stored(sink, &stored));
  OK(hoststream_sink_name(sink, &name));
  CHECK(stored == 5 && strcmp(name, path) == 0);
  hoststream_sink_destroy(sink);
  hoststream_listener_destroy(listener);
  hoststream_channel_destroy(channel);
  CHECK(remove(path) == 0);
}

static void refuse_a_bad_address(void) {
  hoststream_nats_options options;
  hoststream_sink* sink = NULL;
  OK(hoststream_nats_options_init(&options, sizeof options));
  CHECK(options.producer == NULL && options.window_bytes == 16 << 20 && options.timeout == 30);
  CHECK(hoststream_nats_sink("no address", &hit, &options, &sink) < 0 && sink == NULL);
}

static void send_through_a_tap(void) {
  hoststream_tap_options options;
  hoststream_channel* tap = NULL;
  size_t largest = 0;
  OK(hoststream_tap_options_init(&options, sizeof options));
  CHECK(options.capacity_bytes == 64 << 20 && options.overflow == HOSTSTREAM_OVERFLOW_BLOCK);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  options.capacity_bytes = 4096;
  OK(hoststream_tap_create(&options, &tap));
  OK(hoststream_tap_max_size(tap, &largest));
  CHECK(largest == 4096 - 128);

  const size_t shape[] = {2, 3};
  const ptrdiff_t strides[] = {1, 2};
  const char* const expected[] = {"abcdef", "acebdf"};
  OK(hoststream_tap_send(tap, NULL, "abcdef", 6, 0));
  OK(hoststream_tap_send_strided(tap, NULL, "abcdef", 1, shape, strides, 2, 1));
  for (uint64_t tag = 0; tag < 2; ++tag) {
    hoststream_records got;
    hoststream_lease* lease = NULL;
    hoststream_buffer buffer;
    OK(hoststream_channel_receive(tap, HOSTSTREAM_FOREVER, 0, &got, &lease));
    CHECK(got.count == 1);
    OK(hoststream_records_buffers(&got, &buffer));
    CHECK(buffer.tag == tag && buffer.size == 6 && memcmp(buffer.data, expected[tag], 6) == 0);
    hoststream_lease_release(lease);
  }
  hoststream_channel_destroy(tap);
}

static int32_t take_entry(void* context, const hoststream_log_entry* entry) {
  const uint32_t block = entry->block_x + entry->block_y + entry->block_z;
  const uint32_t thread = entry->thread_x + entry->thread_y + entry->thread_z;
  ++*(int*)context;
  return entry->level != HOSTSTREAM_LOG_ERROR || entry->line + block + thread != 0 ||
         entry->time <= 0 || *entry->file != 0 || strlen(entry->text) != entry->text_size;
}

static void open_a_log(void) {
  hoststream_log_options options;
  hoststream_channel* log = NULL;
  const hoststream_on_entry on_entry = take_entry;
  int entries = 0;
  uint64_t logger = 0;
  uint64_t failed = 1;
  hoststream_stats stats;
  CHECK(HOSTSTREAM_LOG_INFO == 0 && HOSTSTREAM_LOG_WARNING == 1);
  OK(hoststream_log_options_init(&options, sizeof options));
  CHECK(options.capacity_bytes == 4 << 20 && !options.stop_at_failed_check && !options.on_entry);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  options.on_entry = on_entry;
  options.on_entry_context = &entries;
  OK(hoststream_log_create(&options, &log));
  OK(hoststream_channel_writer(log, HOSTSTREAM_ALL_PARTITIONS, &logger));
  OK(hoststream_channel_finish(log, NULL, 0, HOSTSTREAM_FOREVER, &stats));
  OK(hoststream_log_failed_checks(log, &failed));
  CHECK(logger != 0 && failed == 0 && entries == 0);
  hoststream_channel_destroy(log);
}

int main(void) {
  Job job = {NULL, 0, 0};
  listen_and_record();
  refuse_a_bad_address();
  send_through_a_tap();
  open_a_log();
  OK(run(run_slice, &job));
  CHECK(job.slices == 4 && job.last_slices == 1);
  CHECK(run(refuse, &job) == HOSTSTREAM_ERROR_CALLBACK);
  return 0;
}
