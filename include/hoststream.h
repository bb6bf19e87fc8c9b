/* The C API: the host side of hoststream, for C99 and for bindings. See docs/c.md.
 *
 * A channel carries records from running kernels to the host, and a feed carries them the other
 * way. Each has one or more partitions, which are independent ring buffers.
 *
 * Every function that can fail returns a status, and none throws. A null pointer is an error unless
 * a comment allows it. Any thread may call any function, but a handle must not be in use when it is
 * destroyed. Times are in seconds. */
#ifndef HOSTSTREAM_H_
#define HOSTSTREAM_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* NOLINTBEGIN(performance-enum-size): C has no smaller ones */

/* Statuses and errors. */

/** The result of a call. It is negative for an error, which hoststream_last_error then explains. */
typedef int32_t hoststream_status;
enum {
  HOSTSTREAM_OK = 0,
  HOSTSTREAM_TIMED_OUT = 1,
  HOSTSTREAM_ENDED = 2,   /**< No more records will come. */
  HOSTSTREAM_STOPPED = 3, /**< A stop, a cancel or a pause came first. */
  HOSTSTREAM_ERROR_INVALID_ARGUMENT = -1,
  HOSTSTREAM_ERROR_USAGE = -2,  /**< A call, or a kernel, broke a rule. */
  HOSTSTREAM_ERROR_SYSTEM = -3, /**< The GPU, the driver or the system failed. */
  HOSTSTREAM_ERROR_NO_MEMORY = -4,
  HOSTSTREAM_ERROR_CALLBACK = -5, /**< A callback returned something other than 0. */
  HOSTSTREAM_ERROR_TOO_LONG = -6  /**< A message or a buffer was too long, and was not sent. */
};

/** Returns the text of this thread's last error, or "". It is valid until the thread's next
 * error. */
const char* hoststream_last_error(void);
/** Returns the cudaError_t behind this thread's last error, or 0 if there is none. */
int32_t hoststream_last_cuda_error(void);
/** Returns the library's version, such as "1.2.0". */
const char* hoststream_version(void);
/** Returns the version of the memory layout that the library shares with kernels. A kernel that was
 * compiled for another version fails its channel or feed. */
uint32_t hoststream_layout_version(void);
/** Frees the rings that ended channels have left for reuse. Like cudaFree, it waits for every
 * running kernel. */
hoststream_status hoststream_trim_cache(size_t* freed_bytes);

/* Types. */

typedef struct hoststream_channel hoststream_channel;
typedef struct hoststream_feed hoststream_feed;
typedef struct hoststream_lease hoststream_lease;
typedef struct hoststream_listener hoststream_listener;
typedef struct hoststream_resident hoststream_resident;
typedef struct hoststream_sink hoststream_sink;
typedef struct hoststream_wait hoststream_wait;
/** A cudaStream_t or a CUstream. Null is the legacy default stream. */
typedef struct CUstream_st* hoststream_stream;

/** A timeout that never passes. Infinity works too. */
#define HOSTSTREAM_FOREVER 1e300
/** Pass this as the record size for a channel that carries messages of any length. */
#define HOSTSTREAM_MESSAGES SIZE_MAX
/** Pass this as the partition to spread blocks, or host threads, over all partitions. */
#define HOSTSTREAM_ALL_PARTITIONS (-1)
/** Pass this as the device to use the calling thread's current one. */
#define HOSTSTREAM_CURRENT_DEVICE (-1)

enum { HOSTSTREAM_MODE_ZEROCOPY = 0, HOSTSTREAM_MODE_BATCH = 1 };
enum { HOSTSTREAM_BACKEND_CUDA = 0, HOSTSTREAM_BACKEND_CPU = 1 };
enum { HOSTSTREAM_OVERFLOW_BLOCK = 0, HOSTSTREAM_OVERFLOW_DROP = 1 };
enum { HOSTSTREAM_WAIT_ADAPTIVE = 0, HOSTSTREAM_WAIT_SPIN = 1 };
enum { HOSTSTREAM_LOG_INFO = 0, HOSTSTREAM_LOG_WARNING = 1, HOSTSTREAM_LOG_ERROR = 2 };
enum {
  HOSTSTREAM_STALL_CALLBACK = 0,
  HOSTSTREAM_STALL_LEASE = 1,
  HOSTSTREAM_STALL_NO_CONSUMER = 2,
  HOSTSTREAM_STALL_COPY = 3,
  HOSTSTREAM_STALL_PRODUCER = 4,
  HOSTSTREAM_STALL_READER = 5,
  HOSTSTREAM_STALL_RESERVATION = 6,
  HOSTSTREAM_STALL_OPEN_FEED = 7,
  HOSTSTREAM_STALL_LISTENER = 8,
  HOSTSTREAM_STALL_OTHER_WORK = 9
};
/** Flags of hoststream_channel_receive. */
enum {
  /** Makes the lease larger by adding the waiting records that follow in memory, up to a quarter of
   * the ring. It never waits for more. */
  HOSTSTREAM_RECEIVE_JOIN = 1,
  /** Says that the caller will call again after a timeout. The search for stalls then treats the
   * caller as a thread that is still waiting. */
  HOSTSTREAM_RECEIVE_WILL_RETRY = 2
};

/** A view of consecutive records of one partition, which points into the ring itself. */
typedef struct hoststream_records {
  const void* data;
  size_t count;
  /** The number of the first record. Each partition counts its records from 0, without gaps. */
  uint64_t sequence;
  int32_t partition;
} hoststream_records;

/** A view of the bytes of one message. */
typedef struct hoststream_message {
  const void* data;
  size_t size;
} hoststream_message;

/** A buffer that a tap has delivered. Its bytes are contiguous, and start at a multiple of 128. */
typedef struct hoststream_buffer {
  const void* data;
  size_t size;
  uint64_t tag;
} hoststream_buffer;

/** An entry of a log. The fields are those of hoststream::LogEntry. */
typedef struct hoststream_log_entry {
  int32_t level;
  uint32_t line;
  uint32_t block_x;
  uint32_t block_y;
  uint32_t block_z;
  uint32_t thread_x;
  uint32_t thread_y;
  uint32_t thread_z;
  /** When the entry was made, in nanoseconds since 1970. */
  int64_t time;
  const char* file;
  /** The formatted text. It ends with a 0 byte, and a %c may have put others into it. */
  const char* text;
  size_t text_size;
} hoststream_log_entry;

/** Counts what became of a channel's records. The fields are as in hoststream::Stats. */
typedef struct hoststream_stats {
  uint64_t delivered;
  uint64_t dropped;
  uint64_t discarded;
  double fill;
  int32_t exact;
  int32_t cancelled;
  int32_t failed;
} hoststream_stats;

/** Says how many seconds producers have waited for room, and how full the rings have been, from 0
 * to 1. The fields are as in hoststream::Stats. */
typedef struct hoststream_pressure {
  double blocked;
  double peak_fill;
} hoststream_pressure;

/** Counts what became of a listener's records. The fields are those of
 * hoststream::ListenerStats. */
typedef struct hoststream_listener_totals {
  uint64_t delivered;
  uint64_t dropped;
  int32_t failed;
  int32_t cancelled;
} hoststream_listener_totals;

/** Describes a record, or one of its members, to a sink. What it describes is a scalar, a struct,
 * or an array of either. */
typedef struct hoststream_field {
  /** The member's name. It is not read for the record itself. */
  const char* name;
  size_t offset;
  /** The size in bytes. For an array, it is the size of the whole array. */
  size_t bytes;
  /** The scalar's type as NumPy writes it, such as "<f4" or "|S8". It is null for a struct. */
  const char* scalar;
  const struct hoststream_field* members;
  size_t member_count;
  const size_t* shape;
  /** The number of entries in `shape`. It is 0 unless the field is an array. */
  size_t axes;
} hoststream_field;

/** Counts the records that have been written to a feed, and those that have been read from it. */
typedef struct hoststream_feed_totals {
  uint64_t written;
  uint64_t read;
} hoststream_feed_totals;

/** Describes pending work that has made no progress. `cause` is a HOSTSTREAM_STALL_ value. */
typedef struct hoststream_stall {
  int32_t cause;
  int32_t partition;
  double duration;
  const char* message;
} hoststream_stall;

/* Callbacks run on the library's threads, and their arguments are valid only during the call. */

/** Is called with each batch of records. If a subscriber returns anything but 0, the channel is
 * cancelled and fails with HOSTSTREAM_ERROR_CALLBACK. */
typedef int32_t (*hoststream_on_records)(void* context, const hoststream_records* records);
/** Is called once, after the last record. If it returns anything but 0, the channel fails with
 * HOSTSTREAM_ERROR_CALLBACK. */
typedef int32_t (*hoststream_on_end)(void* context, const hoststream_stats* stats);
/** Is called once for each stall. Return 0 to go on waiting, a positive number to cancel the
 * channel, or a negative one to cancel it and make it fail. */
typedef int32_t (*hoststream_on_stall)(void* context, const hoststream_stall* stall);
/** Is called with each entry of a log. If it returns anything but 0, the log is cancelled and fails
 * with HOSTSTREAM_ERROR_CALLBACK. */
typedef int32_t (*hoststream_on_entry)(void* context, const hoststream_log_entry* entry);

/** Launches a resident's kernels on `stream`. If it returns anything but 0, the channel fails. */
typedef int32_t (*hoststream_launch)(void* context, hoststream_stream stream);

/* Options. Fill each struct with the defaults by calling its `_init` function with its sizeof, and
 * then change what you like. A program must be compiled with the header of the library that it
 * runs with: any other size is an error. */

/** How a channel is set up. The fields are those of hoststream::Options. */
typedef struct hoststream_options {
  size_t struct_size;
  int32_t mode;
  int32_t backend;
  int32_t device;
  int32_t partitions;
  int32_t overflow;
  int32_t wait;
  size_t capacity_bytes;
  size_t batch_bytes;
  double linger;
  double stall_timeout;
  const int32_t* consumer_cpus; /**< It may be null if the count is 0. */
  size_t consumer_cpu_count;
  hoststream_on_stall on_stall; /**< If it is null, stalls are reported on stderr. */
  void* on_stall_context;
} hoststream_options;

/** The callbacks to which hoststream_channel_subscribe delivers a channel's records. */
typedef struct hoststream_subscriber {
  size_t struct_size;
  hoststream_on_records on_records;
  hoststream_on_end on_end; /**< It may be null. */
  void* context;
  /** Unless this is 0, the threads of several partitions may call `on_records` at the same time. */
  int64_t concurrent;
} hoststream_subscriber;

/** How a feed is set up. The fields are those of hoststream::FeedOptions. */
typedef struct hoststream_feed_options {
  size_t struct_size;
  size_t capacity_bytes;
  int32_t partitions;
  /* The remaining fields are for a feed without a channel. In them, -1 stands for the channel's
   * value, or for the default if there is no channel. */
  int32_t backend;
  int32_t device;
  int32_t reserved;
  double stall_timeout;
  hoststream_on_stall on_stall;
  void* on_stall_context;
} hoststream_feed_options;

/** How a listener is set up. The fields are those of hoststream::ListenOptions. */
typedef struct hoststream_listen_options {
  size_t struct_size;
  size_t capacity_bytes;
  size_t min_records;
  double max_delay;
  int64_t overflow;
} hoststream_listen_options;

/** How a NATS sink is set up. The fields are as in hoststream::NatsOptions. Its `domain`,
 * `inbox_prefix` and `prepare_stream` can be given in the address instead. */
typedef struct hoststream_nats_options {
  size_t struct_size;
  const char* producer; /**< If it is null, the host's name is used. */
  size_t window_bytes;
  double timeout;
} hoststream_nats_options;

/** How a resident is set up. The fields are those of hoststream::SliceOptions. */
typedef struct hoststream_slice_options {
  size_t struct_size;
  double slice;
} hoststream_slice_options;

/** How a tap is set up. The fields are those of hoststream::TapOptions. */
typedef struct hoststream_tap_options {
  size_t struct_size;
  size_t capacity_bytes;
  int32_t backend;
  int32_t device;
  int64_t overflow;
  double stall_timeout;
  hoststream_on_stall on_stall; /**< If it is null, stalls are reported on stderr. */
  void* on_stall_context;
} hoststream_tap_options;

/** How a log is set up. The fields are as in hoststream::LogOptions, except for the callback. */
typedef struct hoststream_log_options {
  size_t struct_size;
  size_t capacity_bytes;
  int32_t backend;
  int32_t device;
  int64_t stop_at_failed_check;
  hoststream_on_entry on_entry; /**< If it is null, entries are printed on stderr. */
  void* on_entry_context;
  double stall_timeout;
  hoststream_on_stall on_stall; /**< If it is null, stalls are reported on stderr. */
  void* on_stall_context;
} hoststream_log_options;

hoststream_status hoststream_options_init(hoststream_options* options, size_t struct_size);
hoststream_status hoststream_subscriber_init(hoststream_subscriber* subscriber, size_t struct_size);
hoststream_status hoststream_feed_options_init(hoststream_feed_options* options,
                                               size_t struct_size);
hoststream_status hoststream_listen_options_init(hoststream_listen_options* options,
                                                 size_t struct_size);
hoststream_status hoststream_nats_options_init(hoststream_nats_options* options,
                                               size_t struct_size);
hoststream_status hoststream_slice_options_init(hoststream_slice_options* options,
                                                size_t struct_size);
hoststream_status hoststream_tap_options_init(hoststream_tap_options* options, size_t struct_size);
hoststream_status hoststream_log_options_init(hoststream_log_options* options, size_t struct_size);

/* Channels. Each function works as the member of hoststream::Channel with that name does. `streams`
 * may be null if `stream_count` is 0, which means what naming no stream does there. */

/** Creates a channel. `record_bytes` is 1 to 4096, or HOSTSTREAM_MESSAGES. */
hoststream_status hoststream_channel_create(size_t record_bytes, const hoststream_options* options,
                                            hoststream_channel** channel);
/** Does what the destructor of a hoststream::Channel does: it delivers what is published, waits for
 * the GPU for a limited time, and ends the channel's threads. The handle stays valid, so other
 * threads may still be using it. Only the first call does this; a later one returns at once. */
hoststream_status hoststream_channel_shut_down(hoststream_channel* channel);
/** Shuts the channel down and frees it. Like free, it ignores null. */
void hoststream_channel_destroy(hoststream_channel* channel);

/** Gives the integer from which a kernel makes its hoststream::Writer. */
hoststream_status hoststream_channel_writer(hoststream_channel* channel, int32_t partition,
                                            uint64_t* writer);
/** Has the channel call a subscriber with its records. Call it before taking the first writer. */
hoststream_status hoststream_channel_subscribe(hoststream_channel* channel,
                                               const hoststream_subscriber* subscriber);
/** Waits for records on a channel without subscribers. With HOSTSTREAM_OK, it gives at least one
 * record, and the records stay valid until `*lease` is released. Otherwise it returns
 * HOSTSTREAM_TIMED_OUT, HOSTSTREAM_ENDED or an error, with no records and a null lease. */
hoststream_status hoststream_channel_receive(hoststream_channel* channel, double timeout,
                                             uint32_t flags, hoststream_records* records,
                                             hoststream_lease** lease);
/** Lets the channel reuse the records' part of the ring, and frees the lease. A lease may outlive
 * its channel. It ignores null. */
void hoststream_lease_release(hoststream_lease* lease);
/** Splits what a channel of messages has delivered. `messages` must have room for `records->count`
 * entries. */
hoststream_status hoststream_records_messages(const hoststream_records* records,
                                              hoststream_message* messages);
/** Gives a file descriptor that is readable while a receive would not wait. The channel owns it: do
 * not read or close it. */
hoststream_status hoststream_channel_fd(hoststream_channel* channel, int32_t* fd);

/** Says that nothing will push after the work now queued on `streams`. It does not block. */
hoststream_status hoststream_channel_close(hoststream_channel* channel,
                                           const hoststream_stream* streams, size_t stream_count);
/** Waits until the records of the work now queued on `streams` have been handled, or returns
 * HOSTSTREAM_TIMED_OUT. The channel stays open. */
hoststream_status hoststream_channel_drain(hoststream_channel* channel,
                                           const hoststream_stream* streams, size_t stream_count,
                                           double timeout);
/** Closes the channel and waits for its end, or returns HOSTSTREAM_TIMED_OUT. `stats` has the final
 * counts only with HOSTSTREAM_OK. */
hoststream_status hoststream_channel_finish(hoststream_channel* channel,
                                            const hoststream_stream* streams, size_t stream_count,
                                            double timeout, hoststream_stats* stats);

/** Asks the kernels to stop. What they still push is delivered. It is safe in callbacks and, unless
 * `channel` is null, in signal handlers. */
hoststream_status hoststream_channel_request_stop(hoststream_channel* channel);
/** Asks the kernels to stop, and ends delivery. It is safe in callbacks and, unless `channel` is
 * null, in signal handlers. */
hoststream_status hoststream_channel_cancel(hoststream_channel* channel);
hoststream_status hoststream_channel_stats(const hoststream_channel* channel,
                                           hoststream_stats* stats);
/** Gives the figures of one partition, or with HOSTSTREAM_ALL_PARTITIONS those of the whole
 * channel. */
hoststream_status hoststream_channel_partition_stats(const hoststream_channel* channel,
                                                     int32_t partition, hoststream_stats* stats,
                                                     hoststream_pressure* pressure);
hoststream_status hoststream_channel_capacity(const hoststream_channel* channel, size_t* records);
hoststream_status hoststream_channel_partitions(const hoststream_channel* channel,
                                                int32_t* partitions);

/* Listeners, which get a channel's records on threads of their own. Each function works as the
 * member of hoststream::Listener with that name does. */

/** Adds a listener, which calls `on_records` with the records from now on. If `on_records` returns
 * anything but 0, only this listener fails. */
hoststream_status hoststream_channel_listen(hoststream_channel* channel,
                                            hoststream_on_records on_records, void* context,
                                            const hoststream_listen_options* options,
                                            hoststream_listener** listener);
hoststream_status hoststream_listener_stats(const hoststream_listener* listener,
                                            hoststream_listener_totals* stats);
/** Waits until the channel has ended and the listener's queue is empty, or returns
 * HOSTSTREAM_TIMED_OUT. `stats` has the final counts only with HOSTSTREAM_OK. */
hoststream_status hoststream_listener_finish(hoststream_listener* listener, double timeout,
                                             hoststream_listener_totals* stats);
/** Detaches the listener from its channel, but the handle stays valid. It returns
 * HOSTSTREAM_TIMED_OUT if the callback's last calls have not ended in time, and may then be
 * repeated. */
hoststream_status hoststream_listener_detach(hoststream_listener* listener, double timeout);
/** Detaches the listener and frees it. It ignores null. */
void hoststream_listener_destroy(hoststream_listener* listener);

/* Sinks, which store records in a file or on a server. Each function works as the member of
 * hoststream::Sink with that name does. */

/** Creates a sink that writes a .npy file. It is in the library hoststream::npy. */
hoststream_status hoststream_npy_sink(const char* path, const hoststream_field* record,
                                      int32_t overwrite, hoststream_sink** sink);
/** Creates a sink that publishes to NATS JetStream. It is in the library hoststream::nats. */
hoststream_status hoststream_nats_sink(const char* url, const hoststream_field* record,
                                       const hoststream_nats_options* options,
                                       hoststream_sink** sink);
hoststream_status hoststream_sink_attach(hoststream_sink* sink, hoststream_channel* channel);
hoststream_status hoststream_sink_write(hoststream_sink* sink, int32_t partition,
                                        const void* records, size_t count);
hoststream_status hoststream_sink_flush(hoststream_sink* sink);
hoststream_status hoststream_sink_stored(const hoststream_sink* sink, uint64_t* records);
/** Gives the sink's path or address. The text is valid for as long as the handle is. */
hoststream_status hoststream_sink_name(const hoststream_sink* sink, const char** name);
/** Frees the handle. A sink that is attached stays open until its channels have ended. It ignores
 * null. */
void hoststream_sink_destroy(hoststream_sink* sink);

/* Taps, which send whole buffers from CUDA streams and graphs. They are in the library
 * hoststream::tap. A tap is a channel without writers or listeners, so use the functions of a
 * channel to subscribe to it, receive from it, end it and destroy it. */

hoststream_status hoststream_tap_create(const hoststream_tap_options* options,
                                        hoststream_channel** tap);
/** Queues work on `stream` that sends `size` bytes from `data`, with `tag` as their label. It
 * returns HOSTSTREAM_ERROR_TOO_LONG for more than hoststream_tap_max_size gives. */
hoststream_status hoststream_tap_send(hoststream_channel* tap, hoststream_stream stream,
                                      const void* data, size_t size, uint64_t tag);
/** Sends the elements of a strided array as one buffer, without gaps and in row-major order. `data`
 * points to the first element, and the `strides` are in bytes. */
hoststream_status hoststream_tap_send_strided(hoststream_channel* tap, hoststream_stream stream,
                                              const void* data, size_t element_size,
                                              const size_t* shape, const ptrdiff_t* strides,
                                              size_t axes, uint64_t tag);
hoststream_status hoststream_tap_max_size(const hoststream_channel* tap, size_t* size);
/** Splits what a tap has delivered. `buffers` must have room for `records->count` entries. */
hoststream_status hoststream_records_buffers(const hoststream_records* records,
                                             hoststream_buffer* buffers);

/* Logs, which are in the library hoststream::log. A log is a channel that already has its
 * subscriber. So hoststream_channel_writer gives the integer from which a kernel makes its
 * hoststream::Logger, and the other functions of a channel end the log. */

hoststream_status hoststream_log_create(const hoststream_log_options* options,
                                        hoststream_channel** log);
hoststream_status hoststream_log_failed_checks(const hoststream_channel* log, uint64_t* count);

/* Feeds. Each function works as the member of hoststream::Feed with that name does. */

/** Creates a feed that stops, fails and ends together with `channel`. Pass a null `channel` for a
 * feed that stands alone. */
hoststream_status hoststream_feed_create(size_t record_bytes,
                                         const hoststream_feed_options* options,
                                         hoststream_channel* channel, hoststream_feed** feed);
/** Shuts the feed down as hoststream_channel_shut_down does a channel, and the handle stays valid.
 * A feed that was made from a channel is only closed. */
hoststream_status hoststream_feed_shut_down(hoststream_feed* feed);
/** Shuts the feed down and frees it. It ignores null. */
void hoststream_feed_destroy(hoststream_feed* feed);

/** Gives the integer from which a kernel makes its hoststream::Reader. */
hoststream_status hoststream_feed_reader(hoststream_feed* feed, int32_t partition,
                                         uint64_t* reader);
/** Writes records in order, and waits for room. If it returns HOSTSTREAM_TIMED_OUT or
 * HOSTSTREAM_STOPPED, only the first `*written` records went in. */
hoststream_status hoststream_feed_write(hoststream_feed* feed, int32_t partition,
                                        const void* records, size_t count, double timeout,
                                        size_t* written);
/** Says that nothing more will be written. Readers still get the records that are left. */
hoststream_status hoststream_feed_close(hoststream_feed* feed);
/** Says that nothing will read after the work now queued on `streams`, so that a write fails
 * instead of waiting for a kernel that has gone. */
hoststream_status hoststream_feed_watch(hoststream_feed* feed, const hoststream_stream* streams,
                                        size_t stream_count);
hoststream_status hoststream_feed_finish(hoststream_feed* feed, const hoststream_stream* streams,
                                         size_t stream_count, double timeout,
                                         hoststream_feed_totals* stats);
hoststream_status hoststream_feed_request_stop(hoststream_feed* feed);
hoststream_status hoststream_feed_cancel(hoststream_feed* feed);
hoststream_status hoststream_feed_stats(const hoststream_feed* feed, hoststream_feed_totals* stats);
hoststream_status hoststream_feed_capacity(const hoststream_feed* feed, size_t* records);
hoststream_status hoststream_feed_partitions(const hoststream_feed* feed, int32_t* partitions);

/* Residents, which keep a kernel going as a series of short launches, called slices, as
 * hoststream::Resident does. */

/** Starts a resident. With CUDA, this calls `launch` once before it returns, and replays the
 * captured work for each slice. On the CPU backend, a library thread calls `launch` for each slice,
 * with a null stream, until the resident is destroyed. */
hoststream_status hoststream_resident_create(hoststream_channel* channel, hoststream_launch launch,
                                             void* context, const hoststream_slice_options* options,
                                             hoststream_resident** resident);
/** Closes the channel's feeds, or requests a stop if there are none. It then waits for the last
 * launch, and frees the resident. It ignores null. */
void hoststream_resident_destroy(hoststream_resident* resident);

/* Waits that can be interrupted, for a caller that must look for signals now and then. Begin a
 * drain or a finish, and then call hoststream_wait_for with short timeouts. Unlike repeated drains
 * or finishes with a timeout, those calls count as one wait: a drain keeps waiting for the same
 * records, and a thread that waits for itself gets an error. Only one thread may use a wait, which
 * may outlive its channel or feed. */

hoststream_status hoststream_channel_begin_drain(hoststream_channel* channel,
                                                 const hoststream_stream* streams,
                                                 size_t stream_count, hoststream_wait** wait);
hoststream_status hoststream_channel_begin_finish(hoststream_channel* channel,
                                                  const hoststream_stream* streams,
                                                  size_t stream_count, hoststream_wait** wait);
hoststream_status hoststream_feed_begin_finish(hoststream_feed* feed,
                                               const hoststream_stream* streams,
                                               size_t stream_count, hoststream_wait** wait);
/** Goes on waiting for up to `timeout`. It returns HOSTSTREAM_TIMED_OUT until the drain or finish
 * is over, and then the status of that. */
hoststream_status hoststream_wait_for(hoststream_wait* wait, double timeout);
/** It ignores null. */
void hoststream_wait_destroy(hoststream_wait* wait);

/* On the CPU backend, host threads call these functions to play a kernel's part. They follow the
 * same protocol as kernels do. */

/** Pushes records in order, up to 32 at a time as a warp does. On a channel of messages, `records`
 * is an array of hoststream_message. `*handled` says how many were sent or dropped. That is all of
 * them, unless the call returns HOSTSTREAM_TIMED_OUT, or HOSTSTREAM_STOPPED after a cancel or the
 * channel's end. A push cannot give up its place in the ring once it has one, so a thread that
 * races another for the last room may wait longer than its timeout. */
hoststream_status hoststream_channel_push(hoststream_channel* channel, int32_t partition,
                                          const void* records, size_t count, double timeout,
                                          size_t* handled);
/** Says whether a producer should leave, as hoststream::Writer::stop_requested does. */
hoststream_status hoststream_channel_stop_requested(hoststream_channel* channel,
                                                    int32_t* requested);
/** Says whether a producer must leave only because a resident's slice has ended, so that it will be
 * launched again. Call it once a stop was requested, or a read was stopped. */
hoststream_status hoststream_channel_paused(hoststream_channel* channel, int32_t* paused);
/** Waits for at least one record, and copies up to `most`. If none comes, `*count` is 0, and it
 * returns HOSTSTREAM_TIMED_OUT, HOSTSTREAM_ENDED, HOSTSTREAM_STOPPED or an error. */
hoststream_status hoststream_feed_read(hoststream_feed* feed, int32_t partition, void* into,
                                       size_t most, double timeout, size_t* count);

/* NOLINTEND(performance-enum-size) */

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* HOSTSTREAM_H_ */
