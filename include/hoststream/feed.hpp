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

/// Carries records of type T from the host to running kernels, which read them from pinned memory.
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
/// The destructor closes the feed, and never waits for the GPU. If there is no channel to do so
/// later, it also cancels.
template <class T>
class Feed {
 public:
  /// Throws std::invalid_argument for a bad option, and Error if the GPU or the memory is missing.
  explicit Feed(const FeedOptions& options = {}) : raw_(sizeof(T), options, nullptr) {}

  /// A feed that shares the channel's backend, device, stop, cancel, failures and end. Either may
  /// be destroyed first.
  template <class U>
  explicit Feed(Channel<U>& channel, const FeedOptions& options = {})
      : raw_(sizeof(T), options, &detail::Access::raw(channel)) {}

  /// A reader with which block b reads partition `b % partitions()`. Where launches block, as with
  /// CUDA_LAUNCH_BLOCKING=1, it throws Error unless the feed has been filled and closed.
  [[nodiscard]] Reader<T> reader() { return typed(raw_.reader(std::nullopt)); }
  /// A reader of one partition.
  [[nodiscard]] Reader<T> reader(int partition) { return typed(raw_.reader(partition)); }

  /// Writes records in order, and waits for room. It returns early after a stop or a cancel. It
  /// rethrows the failure of a kernel or a callback, throws Error once the watched kernels have
  /// ended, and std::logic_error after `close`.
  WriteResult write(std::span<const T> records, int partition = 0) {
    return write_for(forever, records, partition);
  }
  WriteResult write(const T& record, int partition = 0) {
    return write_for(forever, record, partition);
  }

  /// The same, but waits no longer than `timeout` in all.
  [[nodiscard]] WriteResult write_for(Seconds timeout, std::span<const T> records,
                                      int partition = 0) {
    return raw_.write(records.data(), records.size(), partition, timeout);
  }
  [[nodiscard]] WriteResult write_for(Seconds timeout, const T& record, int partition = 0) {
    return raw_.write(&record, 1, partition, timeout);
  }

  /// The same, but writes only what fits now, and nothing while another writer has the turn.
  [[nodiscard]] WriteResult try_write(std::span<const T> records, int partition = 0) {
    return write_for(Seconds(0), records, partition);
  }
  [[nodiscard]] WriteResult try_write(const T& record, int partition = 0) {
    return write_for(Seconds(0), record, partition);
  }

  /// Waits for room for at least one record, and gives room for up to `most`, to fill in place.
  /// It ends and throws as `write` does.
  [[nodiscard]] Reservation<T> reserve(std::size_t most, int partition = 0) {
    return reserve_for(forever, most, partition);
  }
  /// The same with a timeout; with 0 it never blocks.
  [[nodiscard]] Reservation<T> reserve_for(Seconds timeout, std::size_t most, int partition = 0) {
    return Reservation<T>(raw_.reserve(most, partition, timeout));
  }

  /// Ends the stream: readers take what is left, and are then answered `ended`. Does not block.
  void close() noexcept { raw_.close(); }

  /// Declares that no reader follows the work now queued on `streams`. Call it after the
  /// launch, so that a kernel's early exit wakes blocked writers with an error. On a feed made from
  /// a channel, it is that channel's `close`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void watch(const Streams&... streams) {
    static_assert(sizeof...(Streams) != 0, "name the stream to watch; 0 is the default stream");
    raw_.watch(detail::list_streams<PerThread>(streams...));
  }

  /// Closes, watches, and waits for the end, which is also that of the feed's channel. It rethrows
  /// a failure. Records left unread are one, unless there was a stop or a cancel.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  FeedStats finish(const Streams&... streams) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a timeout leaves it empty
    return *raw_.finish_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// The same, or nothing if the end has not come within `timeout`. The feed stays closed.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] std::optional<FeedStats> finish_for(Seconds timeout, const Streams&... streams) {
    return raw_.finish_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Either one ends reads and writes without draining the feed, and is also the channel's call of
  /// that name. Safe in callbacks and signal handlers.
  void request_stop() noexcept { raw_.request_stop(); }
  void cancel() noexcept { raw_.cancel(); }

  /// The counts so far; it answers at any time, after a failure too.
  [[nodiscard]] FeedStats stats() const noexcept { return raw_.stats(); }

  /// The unread records that each partition holds.
  [[nodiscard]] std::size_t capacity() const { return raw_.ring().capacity; }
  [[nodiscard]] int partitions() const { return static_cast<int>(raw_.ring().partitions); }

 private:
  static Reader<T> typed(const detail::RawReader& raw) { return {raw.ring, raw.handle}; }

  detail::RawFeed raw_;
};

}  // namespace hoststream
