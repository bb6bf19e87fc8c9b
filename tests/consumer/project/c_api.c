#include <hoststream.h>
#include <stdio.h>

static int32_t add(void* sum, const hoststream_records* records) {
  for (size_t i = 0; i < records->count; ++i) *(int*)sum += ((const int*)records->data)[i];
  return 0;
}

static hoststream_status sum_through(hoststream_channel* channel, int* sum) {
  hoststream_subscriber subscriber;
  hoststream_status status = hoststream_subscriber_init(&subscriber, sizeof subscriber);
  subscriber.on_records = add;
  subscriber.context = sum;
  if (status == HOSTSTREAM_OK) status = hoststream_channel_subscribe(channel, &subscriber);
  for (int value = 1; value <= 100 && status == HOSTSTREAM_OK; ++value) {
    size_t handled = 0;
    status = hoststream_channel_push(channel, 0, &value, 1, HOSTSTREAM_FOREVER, &handled);
  }
  hoststream_stats stats;
  if (status != HOSTSTREAM_OK) return status;
  return hoststream_channel_finish(channel, NULL, 0, HOSTSTREAM_FOREVER, &stats);
}

int main(void) {
  int sum = 0;
  hoststream_channel* channel = NULL;
  hoststream_options options;
  hoststream_status status = hoststream_options_init(&options, sizeof options);
  options.backend = HOSTSTREAM_BACKEND_CPU;
  if (status == HOSTSTREAM_OK) status = hoststream_channel_create(sizeof(int), &options, &channel);
  if (status == HOSTSTREAM_OK) status = sum_through(channel, &sum);
  hoststream_channel_destroy(channel);
  printf("sum %d %s\n", sum, hoststream_last_error());
  return status != HOSTSTREAM_OK;
}
