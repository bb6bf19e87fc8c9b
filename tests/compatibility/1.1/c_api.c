/* Calls the functions that are new in 1.1, on the CPU backend. */
#include <hoststream.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check(condition, #condition, __LINE__)
#define OK(call) CHECK((call) == HOSTSTREAM_OK)

static void check(int holds, const char* expression, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: this no longer holds: %s\n%s\n", __FILE__, line, expression,
          hoststream_last_error());
  _Exit(1);
}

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

int main(void) {
  Job job = {NULL, 0, 0};
  OK(run(run_slice, &job));
  CHECK(job.slices == 4 && job.last_slices == 1);
  CHECK(run(refuse, &job) == HOSTSTREAM_ERROR_CALLBACK);
  return 0;
}
