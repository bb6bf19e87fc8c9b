// The host side of a feed. It compiles with a plain C++ compiler and needs no CUDA header.
#pragma once

#include <cstddef>
#include <hoststream/channel.hpp>
#include <hoststream/detail/host/raw_feed.hpp>
#include <hoststream/feed_options.hpp>
#include <hoststream/reader.cuh>
#include <hoststream/reservation.hpp>
#include <optional>
#include <span>

namespace hoststream {

/// Carries records of type T from the host to running kernels. A feed has one or more partitions,
/// each of which is a ring buffer in pinned memory that kernels read through a Reader.
///
///     hoststream::Feed<Row> rows(scores);
///     kernel<<<1, 256, 0, stream>>>(rows.reader(), scores.writer());
///     rows.watch(stream);
///     while (more()) rows.write(next());
///     rows.finish(stream);
///
/// Any thread may call any member; writers of one partition take turns. On a moved-from feed, and
/// in the child of a `fork`, the noexcept members do nothing and the others throw std::logic_error.
///
/// The destructor closes the feed. One that stands alone then waits for its readers, as the
/// destructor of a Channel does for its kernels.
template <class T>
class Feed {
 public:
  /// Creates a feed that stands alone, without a channel. Throws std::invalid_argument for a bad
  /// option, and Error if the GPU or the memory is missing.
  explicit Feed(const FeedOptions& options = {}) : raw_(sizeof(T), options, nullptr) {}

  /// Creates a feed for a kernel that pushes its results to `channel`. The two have the same
  /// backend and device, and they stop, are cancelled, fail and end together. Either may be
  /// destroyed first.
  template <class U>
  explicit Feed(Channel<U>& channel, const FeedOptions& options = {})
      : raw_(sizeof(T), options, &detail::Access::raw(channel)) {}

  /// Returns a reader to pass to kernels. With it, block b reads partition `b % partitions()`. If
  /// launches return only at the kernel's end, as with CUDA_LAUNCH_BLOCKING=1, this throws Error
  /// unless the feed has already been filled and closed.
  [[nodiscard]] Reader<T> reader() { return typed(raw_.reader(std::nullopt)); }
  /// Returns a reader with which every thread reads the given partition.
  [[nodiscard]] Reader<T> reader(int partition) { return typed(raw_.reader(partition)); }

  /// Writes records to a partition in order, and waits for room if the ring is full. It returns
  /// early after a stop or a cancel. It rethrows the failure of a kernel or a callback, throws
  /// Error once the kernels named by `watch` have ended, and throws std::logic_error after `close`.
  WriteResult write(std::span<const T> records, int partition = 0) {
    return write_for(forever, records, partition);
  }
  /// Writes one record, and waits for room. It returns and throws as the `write` of a span does.
  WriteResult write(const T& record, int partition = 0) {
    return write_for(forever, record, partition);
  }

  /// Writes records as `write` does, but waits no longer than `timeout` in all. The result says how
  /// many went in.
  [[nodiscard]] WriteResult write_for(Seconds timeout, std::span<const T> records,
                                      int partition = 0) {
    return raw_.write(records.data(), records.size(), partition, timeout);
  }
  /// Writes one record as `write` does, but waits no longer than `timeout`.
  [[nodiscard]] WriteResult write_for(Seconds timeout, const T& record, int partition = 0) {
    return raw_.write(&record, 1, partition, timeout);
  }

  /// Writes as many of the records as fit now, and never waits. It writes nothing while another
  /// thread is writing to that partition.
  [[nodiscard]] WriteResult try_write(std::span<const T> records, int partition = 0) {
    return write_for(Seconds(0), records, partition);
  }
  /// Writes one record if it fits now and no other thread is writing to that partition. It never
  /// waits.
  [[nodiscard]] WriteResult try_write(const T& record, int partition = 0) {
    return write_for(Seconds(0), record, partition);
  }

  /// Waits until the ring has room for at least one record, and returns room for up to `most`. Fill
  /// it in place, and then commit it. This returns early and throws in the same cases as `write`.
  [[nodiscard]] Reservation<T> reserve(std::size_t most, int partition = 0) {
    return reserve_for(forever, most, partition);
  }
  /// Reserves room as `reserve` does, but waits no longer than `timeout`. With 0 it never blocks.
  [[nodiscard]] Reservation<T> reserve_for(Seconds timeout, std::size_t most, int partition = 0) {
    return Reservation<T>(raw_.reserve(most, partition, timeout));
  }

  /// Says that nothing more will be written. Readers take what is left, and their reads then return
  /// `ended`. The call does not block.
  void close() noexcept { raw_.close(); }

  /// Says that nothing will read after the work now queued on `streams`. Call it after the launch:
  /// if the kernel then exits early, a blocked `write` throws instead of waiting for ever. On a
  /// feed that was made from a channel, this calls the channel's `close`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void watch(const Streams&... streams) {
    static_assert(sizeof...(Streams) != 0, "name the stream to watch; 0 is the default stream");
    raw_.watch(detail::list_streams<PerThread>(streams...));
  }

  /// Closes the feed, calls `watch(streams...)`, and waits until that work has ended. If the feed
  /// was made from a channel, it waits for the channel's end too. Returns the final counts, or
  /// rethrows a failure. Records that were left unread count as a failure, unless there was a stop
  /// or a cancel.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  FeedStats finish(const Streams&... streams) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a timeout leaves it empty
    return *raw_.finish_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// Closes the feed and waits for its end, as `finish` does, but returns std::nullopt if the end
  /// has not come within `timeout`. The feed then stays closed.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] std::optional<FeedStats> finish_for(Seconds timeout, const Streams&... streams) {
    return raw_.finish_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Makes reads and writes return `stopped`, and leaves unread records in the feed. If the feed
  /// was made from a channel, this is also that channel's `request_stop`. It is safe to call from
  /// callbacks and signal handlers.
  void request_stop() noexcept { raw_.request_stop(); }
  /// Makes reads and writes return `stopped`, and leaves unread records in the feed. If the feed
  /// was made from a channel, this cancels the channel too. It is safe to call from callbacks and
  /// signal handlers.
  void cancel() noexcept { raw_.cancel(); }

  /// Returns the counts so far. It may be called at any time, also after a failure.
  [[nodiscard]] FeedStats stats() const noexcept { return raw_.stats(); }

  /// Returns how many unread records each partition can hold.
  [[nodiscard]] std::size_t capacity() const { return raw_.ring().capacity; }
  /// Returns the number of partitions, each of which has its own ring.
  [[nodiscard]] int partitions() const { return static_cast<int>(raw_.ring().partitions); }

 private:
  static Reader<T> typed(const detail::RawReader& raw) { return {raw.ring, raw.handle}; }

  detail::RawFeed raw_;
};

}  // namespace hoststream
