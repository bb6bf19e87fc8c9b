/* What a binary or a binding has built in: constants, layouts on 64-bit Linux, and signatures.
 * If one of them changes, this does not compile. */
#include <hoststream.h>

#define HOLDS(condition) extern char this_must_hold[(condition) ? 1 : -1]
#define FIELD(Struct, name, offset, size) \
  HOLDS(offsetof(Struct, name) == (offset) && sizeof(((Struct*)0)->name) == (size))

HOLDS(HOSTSTREAM_OK == 0);
HOLDS(HOSTSTREAM_TIMED_OUT == 1);
HOLDS(HOSTSTREAM_ENDED == 2);
HOLDS(HOSTSTREAM_STOPPED == 3);
HOLDS(HOSTSTREAM_ERROR_INVALID_ARGUMENT == -1);
HOLDS(HOSTSTREAM_ERROR_USAGE == -2);
HOLDS(HOSTSTREAM_ERROR_SYSTEM == -3);
HOLDS(HOSTSTREAM_ERROR_NO_MEMORY == -4);
HOLDS(HOSTSTREAM_ERROR_CALLBACK == -5);
HOLDS(HOSTSTREAM_ERROR_TOO_LONG == -6);
HOLDS(HOSTSTREAM_MODE_ZEROCOPY == 0);
HOLDS(HOSTSTREAM_MODE_BATCH == 1);
HOLDS(HOSTSTREAM_BACKEND_CUDA == 0);
HOLDS(HOSTSTREAM_BACKEND_CPU == 1);
HOLDS(HOSTSTREAM_OVERFLOW_BLOCK == 0);
HOLDS(HOSTSTREAM_OVERFLOW_DROP == 1);
HOLDS(HOSTSTREAM_WAIT_ADAPTIVE == 0);
HOLDS(HOSTSTREAM_WAIT_SPIN == 1);
HOLDS(HOSTSTREAM_STALL_CALLBACK == 0);
HOLDS(HOSTSTREAM_STALL_LEASE == 1);
HOLDS(HOSTSTREAM_STALL_NO_CONSUMER == 2);
HOLDS(HOSTSTREAM_STALL_COPY == 3);
HOLDS(HOSTSTREAM_STALL_PRODUCER == 4);
HOLDS(HOSTSTREAM_STALL_READER == 5);
HOLDS(HOSTSTREAM_STALL_RESERVATION == 6);
HOLDS(HOSTSTREAM_STALL_OPEN_FEED == 7);
HOLDS(HOSTSTREAM_RECEIVE_JOIN == 1);
HOLDS(HOSTSTREAM_RECEIVE_WILL_RETRY == 2);
HOLDS(HOSTSTREAM_MESSAGES == SIZE_MAX);
HOLDS(HOSTSTREAM_ALL_PARTITIONS == -1);
HOLDS(HOSTSTREAM_CURRENT_DEVICE == -1);
HOLDS(sizeof(hoststream_status) == 4 && (hoststream_status)-1 < 0);

HOLDS(sizeof(hoststream_records) == 32);
FIELD(hoststream_records, data, 0, 8);
FIELD(hoststream_records, count, 8, 8);
FIELD(hoststream_records, sequence, 16, 8);
FIELD(hoststream_records, partition, 24, 4);

HOLDS(sizeof(hoststream_message) == 16);
FIELD(hoststream_message, data, 0, 8);
FIELD(hoststream_message, size, 8, 8);

HOLDS(sizeof(hoststream_stats) == 48);
FIELD(hoststream_stats, delivered, 0, 8);
FIELD(hoststream_stats, dropped, 8, 8);
FIELD(hoststream_stats, discarded, 16, 8);
FIELD(hoststream_stats, fill, 24, 8);
FIELD(hoststream_stats, exact, 32, 4);
FIELD(hoststream_stats, cancelled, 36, 4);
FIELD(hoststream_stats, failed, 40, 4);

HOLDS(sizeof(hoststream_feed_totals) == 16);
FIELD(hoststream_feed_totals, written, 0, 8);
FIELD(hoststream_feed_totals, read, 8, 8);

HOLDS(sizeof(hoststream_stall) == 24);
FIELD(hoststream_stall, cause, 0, 4);
FIELD(hoststream_stall, partition, 4, 4);
FIELD(hoststream_stall, duration, 8, 8);
FIELD(hoststream_stall, message, 16, 8);

HOLDS(sizeof(hoststream_options) >= 96); /* It may grow. */
FIELD(hoststream_options, struct_size, 0, 8);
FIELD(hoststream_options, mode, 8, 4);
FIELD(hoststream_options, backend, 12, 4);
FIELD(hoststream_options, device, 16, 4);
FIELD(hoststream_options, partitions, 20, 4);
FIELD(hoststream_options, overflow, 24, 4);
FIELD(hoststream_options, wait, 28, 4);
FIELD(hoststream_options, capacity_bytes, 32, 8);
FIELD(hoststream_options, batch_bytes, 40, 8);
FIELD(hoststream_options, linger, 48, 8);
FIELD(hoststream_options, stall_timeout, 56, 8);
FIELD(hoststream_options, consumer_cpus, 64, 8);
FIELD(hoststream_options, consumer_cpu_count, 72, 8);
FIELD(hoststream_options, on_stall, 80, 8);
FIELD(hoststream_options, on_stall_context, 88, 8);

HOLDS(sizeof(hoststream_subscriber) >= 40); /* It may grow. */
FIELD(hoststream_subscriber, struct_size, 0, 8);
FIELD(hoststream_subscriber, on_records, 8, 8);
FIELD(hoststream_subscriber, on_end, 16, 8);
FIELD(hoststream_subscriber, context, 24, 8);
FIELD(hoststream_subscriber, concurrent, 32, 8);

HOLDS(sizeof(hoststream_feed_options) >= 56); /* It may grow. */
FIELD(hoststream_feed_options, struct_size, 0, 8);
FIELD(hoststream_feed_options, capacity_bytes, 8, 8);
FIELD(hoststream_feed_options, partitions, 16, 4);
FIELD(hoststream_feed_options, backend, 20, 4);
FIELD(hoststream_feed_options, device, 24, 4);
FIELD(hoststream_feed_options, reserved, 28, 4);
FIELD(hoststream_feed_options, stall_timeout, 32, 8);
FIELD(hoststream_feed_options, on_stall, 40, 8);
FIELD(hoststream_feed_options, on_stall_context, 48, 8);

/* A second declaration must agree with the first. */
extern hoststream_on_records a_on_records;
extern int32_t (*a_on_records)(void*, const hoststream_records*);
extern hoststream_on_end a_on_end;
extern int32_t (*a_on_end)(void*, const hoststream_stats*);
extern hoststream_on_stall a_on_stall;
extern int32_t (*a_on_stall)(void*, const hoststream_stall*);
extern hoststream_stream a_stream;
extern struct CUstream_st* a_stream;

const char* hoststream_last_error(void);
int32_t hoststream_last_cuda_error(void);
const char* hoststream_version(void);
uint32_t hoststream_layout_version(void);
hoststream_status hoststream_trim_cache(size_t*);
hoststream_status hoststream_options_init(hoststream_options*, size_t);
hoststream_status hoststream_subscriber_init(hoststream_subscriber*, size_t);
hoststream_status hoststream_feed_options_init(hoststream_feed_options*, size_t);
hoststream_status hoststream_channel_create(size_t, const hoststream_options*,
                                            hoststream_channel**);
hoststream_status hoststream_channel_shut_down(hoststream_channel*);
void hoststream_channel_destroy(hoststream_channel*);
hoststream_status hoststream_channel_writer(hoststream_channel*, int32_t, uint64_t*);
hoststream_status hoststream_channel_subscribe(hoststream_channel*, const hoststream_subscriber*);
hoststream_status hoststream_channel_receive(hoststream_channel*, double, uint32_t,
                                             hoststream_records*, hoststream_lease**);
void hoststream_lease_release(hoststream_lease*);
hoststream_status hoststream_records_messages(const hoststream_records*, hoststream_message*);
hoststream_status hoststream_channel_fd(hoststream_channel*, int32_t*);
hoststream_status hoststream_channel_close(hoststream_channel*, const hoststream_stream*, size_t);
hoststream_status hoststream_channel_drain(hoststream_channel*, const hoststream_stream*, size_t,
                                           double);
hoststream_status hoststream_channel_finish(hoststream_channel*, const hoststream_stream*, size_t,
                                            double, hoststream_stats*);
hoststream_status hoststream_channel_request_stop(hoststream_channel*);
hoststream_status hoststream_channel_cancel(hoststream_channel*);
hoststream_status hoststream_channel_stats(const hoststream_channel*, hoststream_stats*);
hoststream_status hoststream_channel_capacity(const hoststream_channel*, size_t*);
hoststream_status hoststream_channel_partitions(const hoststream_channel*, int32_t*);
hoststream_status hoststream_feed_create(size_t, const hoststream_feed_options*,
                                         hoststream_channel*, hoststream_feed**);
hoststream_status hoststream_feed_shut_down(hoststream_feed*);
void hoststream_feed_destroy(hoststream_feed*);
hoststream_status hoststream_feed_reader(hoststream_feed*, int32_t, uint64_t*);
hoststream_status hoststream_feed_write(hoststream_feed*, int32_t, const void*, size_t, double,
                                        size_t*);
hoststream_status hoststream_feed_close(hoststream_feed*);
hoststream_status hoststream_feed_watch(hoststream_feed*, const hoststream_stream*, size_t);
hoststream_status hoststream_feed_finish(hoststream_feed*, const hoststream_stream*, size_t, double,
                                         hoststream_feed_totals*);
hoststream_status hoststream_feed_request_stop(hoststream_feed*);
hoststream_status hoststream_feed_cancel(hoststream_feed*);
hoststream_status hoststream_feed_stats(const hoststream_feed*, hoststream_feed_totals*);
hoststream_status hoststream_feed_capacity(const hoststream_feed*, size_t*);
hoststream_status hoststream_feed_partitions(const hoststream_feed*, int32_t*);
hoststream_status hoststream_channel_begin_drain(hoststream_channel*, const hoststream_stream*,
                                                 size_t, hoststream_wait**);
hoststream_status hoststream_channel_begin_finish(hoststream_channel*, const hoststream_stream*,
                                                  size_t, hoststream_wait**);
hoststream_status hoststream_feed_begin_finish(hoststream_feed*, const hoststream_stream*, size_t,
                                               hoststream_wait**);
hoststream_status hoststream_wait_for(hoststream_wait*, double);
void hoststream_wait_destroy(hoststream_wait*);
hoststream_status hoststream_channel_push(hoststream_channel*, int32_t, const void*, size_t, double,
                                          size_t*);
hoststream_status hoststream_channel_stop_requested(hoststream_channel*, int32_t*);
hoststream_status hoststream_feed_read(hoststream_feed*, int32_t, void*, size_t, double, size_t*);
