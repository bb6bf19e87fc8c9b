// The host side of a channel. It compiles with a plain C++ compiler and needs no CUDA header.
#pragma once

#include <concepts>
#include <cstddef>
#include <hoststream/detail/host/needs_cpp20.hpp>
#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/error.hpp>
#include <hoststream/lease.hpp>
#include <hoststream/listener.hpp>
#include <hoststream/options.hpp>
#include <hoststream/portable.hpp>
#include <hoststream/records.hpp>
#include <hoststream/writer.cuh>
#include <memory>
#include <optional>
#include <utility>

// nvcc 12 makes unnamed namespaces hidden ones, and g++ then warns of each capture of a callback.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"

namespace hoststream {

/// Carries records of type T from running kernels to the host. With Message for T, it carries
/// messages of any length. A channel has one or more partitions. Each partition is a ring buffer
/// that kernels push into, and has a host thread, its poller, which delivers the records in order.
///
/// Any thread may call any member. A `streams...` argument takes cudaStream_t values, 0, or ranges
/// of streams; the CPU backend takes none. On a moved-from channel, and in the child of a `fork`,
/// the noexcept members do nothing and the others throw std::logic_error.
///
/// The destructor closes the channel's feeds or, if there are none, requests a stop. It waits up to
/// `stall_timeout` for the default stream, and delivers all that is published, so declare what a
/// callback uses before the channel. `exit` and an uncaught exception do the same. Whatever is lost
/// without a cancel is reported on stderr. A kernel may safely go on using its writer.
template <class T>
class Channel {
 public:
  /// Creates the channel's rings and threads. Throws std::invalid_argument for a bad option, and
  /// Error if the GPU or the memory is missing.
  explicit Channel(const Options& options = {}) : Channel(options, detail::Origin{}) {}

  /// Returns a writer to pass to kernels. With it, block b pushes to partition `b % partitions()`.
  /// On the CPU backend, it spreads the host threads over the partitions.
  [[nodiscard]] Writer<T> writer() { return typed(raw_.writer(std::nullopt)); }
  /// Returns a writer with which every thread pushes to the given partition.
  [[nodiscard]] Writer<T> writer(int partition) { return typed(raw_.writer(partition)); }

  /// Calls `callback(const T&)` for each record, on the poller thread of the record's partition.
  /// Subscribe before the first `writer()`. If the callback throws, the channel is cancelled, and
  /// `drain` and `finish` rethrow the exception.
  template <std::invocable<const T&> F>
  void subscribe(F callback, SubscribeOptions options = {}) {
    raw_.subscribe(
        [f = std::make_shared<F>(std::move(callback))](
            const detail::RawRecords& raw, const detail::Interrupt& interrupt, std::size_t& done) {
          if constexpr (detail::is_message<T>) {
            call_each(*f, Records<T>(raw), interrupt, done);
          } else {
            call_each(*f, static_cast<const T*>(raw.data), raw.count, interrupt, done);
          }
        },
        std::move(options));
  }

  /// Calls `callback(Records<T>)` for each batch of consecutive records, on the poller thread of
  /// their partition. A batch is never empty, and is valid only during the call. Subscribe before
  /// the first `writer()`. If the callback throws, the channel is cancelled, and `drain` and
  /// `finish` rethrow the exception.
  template <std::invocable<Records<T>> F>
  void subscribe_batches(F callback, SubscribeOptions options = {}) {
    raw_.subscribe(
        [f = std::make_shared<F>(std::move(callback))](
            const detail::RawRecords& raw, const detail::Interrupt&, std::size_t& done) {
          (*f)(Records<T>(raw));
          done = raw.count;
        },
        std::move(options));
  }

  /// Calls `callback(Records<T>)` with the records that arrive from now on, on a thread of its own,
  /// for as long as the returned Listener lives. Listeners may come and go at any time. If the
  /// callback throws, only that listener ends. A listener that is added before the first `writer()`
  /// counts as a subscriber, so `receive` cannot be used with it.
  template <std::invocable<Records<T>> F>
  [[nodiscard]] Listener listen(F callback, const ListenOptions& options = {}) {
    return Listener(raw_.listen([f = std::make_shared<F>(std::move(callback))](
                                    const detail::RawRecords& raw) { (*f)(Records<T>(raw)); },
                                options));
  }

  /// Waits for records on a channel without subscribers, and returns a Lease, which keeps them
  /// valid while it is held. An empty lease means a timeout or the channel's end. With a timeout of
  /// 0 the call never blocks. After a device fault it hands out the records that were saved, and
  /// then throws.
  [[nodiscard]] Lease<T> receive(Seconds timeout = forever) {
    return Lease<T>(raw_.receive(timeout));
  }

  /// Returns a file descriptor for poll, epoll or an event loop, on a channel without subscribers.
  /// It is readable for as long as a `receive` with a timeout of 0 would bring records, the end or
  /// a failure. The channel owns it: do not read or close it.
  [[nodiscard]] int fd() { return raw_.fd(); }

  /// Waits for the work now queued on `streams`, and then until every record that it pushed has
  /// been delivered, or counted as dropped or discarded. The channel stays open. Rethrows the
  /// channel's failure, if it has one.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void drain(const Streams&... streams) {
    raw_.drain_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// Waits as `drain` does, until the records of the work now queued on `streams` have been
  /// handled. Returns false if that has not happened within `timeout`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] bool drain_for(Seconds timeout, const Streams&... streams) {
    return raw_.drain_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Says that nothing will push after the work now queued on `streams`, or without any, on the
  /// whole device. The call does not block: the channel ends once that work is done and the rings
  /// are empty. Only the first call counts. A later one may repeat its streams, but may not add
  /// any.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void close(const Streams&... streams) {
    raw_.close(detail::list_streams<PerThread>(streams...));
  }

  /// Closes the channel, waits for the work now queued on `streams`, and delivers the remaining
  /// records. Returns the final counts, or rethrows the channel's failure. Calling it again gives
  /// the same outcome. Without a stream it waits for the whole device, as cudaDeviceSynchronize
  /// does, and must likewise not be called during a graph capture.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  Stats finish(const Streams&... streams) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a timeout leaves it empty
    return *raw_.finish_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// Closes the channel and waits for its end, as `finish` does, but returns std::nullopt if the
  /// end has not come within `timeout`. The channel then stays closed.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] std::optional<Stats> finish_for(Seconds timeout, const Streams&... streams) {
    return raw_.finish_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Asks the kernels to stop, by making `Writer::stop_requested` true. What they still push is
  /// delivered. It is safe to call from callbacks and signal handlers.
  void request_stop() noexcept { raw_.request_stop(); }

  /// Asks the kernels to stop, and ends delivery. Pushes fail once the device has seen the cancel,
  /// and records that are still in the rings are counted as discarded. It is safe to call from
  /// callbacks and signal handlers.
  void cancel() noexcept { raw_.cancel(); }

  /// Returns the counts so far. It may be called at any time, also after a failure. Pushes that
  /// come after the end count as discarded.
  [[nodiscard]] Stats stats() const noexcept { return raw_.stats(); }

  /// Returns the counts of one partition. Its `exact`, `cancelled` and `failed` are those of the
  /// whole channel.
  [[nodiscard]] Stats partition_stats(int partition) const {
    return raw_.partition_stats(partition);
  }

  /// Returns how many records each partition's ring holds. On a channel of messages, it counts
  /// units of 16 bytes instead.
  [[nodiscard]] std::size_t capacity() const { return raw_.capacity(); }
  /// Returns the number of partitions, each of which has its own ring and poller thread.
  [[nodiscard]] int partitions() const { return raw_.partitions(); }

 private:
  friend struct detail::Access;

  Channel(const Options& options, detail::Origin origin)
      : raw_({sizeof(T), detail::is_message<T>}, options, origin) {}
  explicit Channel(detail::RawChannel raw) : raw_(std::move(raw)) {}

  template <class F>
  static void call_each(F& callback, Records<Message> messages, const detail::Interrupt& interrupt,
                        std::size_t& done) {
    auto next = std::ranges::next(messages.begin(), static_cast<std::ptrdiff_t>(done));
    do {
      const Message message = *next++;
      callback(message);
    } while (++done < messages.size() && !interrupt.raised());
  }

  // The compiler keeps a callback's sums in registers, for three times the rate, only if it knows
  // that the callback cannot change the ring, and that the loop starts with a call.
  template <class F>
  [[gnu::noinline]] static void call_each(F& callback, const T* __restrict records,
                                          std::size_t count, const detail::Interrupt& interrupt,
                                          std::size_t& done) {
    std::size_t next = done;
    const auto call_one = [&] {
      callback(records[next]);
      return ++next < count && !interrupt.raised();
    };
    try {
      // Small records go four to a prefetch.
      constexpr bool wide = sizeof(T) > 32;
      do {
        detail::prefetch_a_page_on(records + next);
        // NOLINTNEXTLINE(misc-redundant-expression)
      } while (call_one() && (wide || (call_one() && call_one() && call_one())));
    } catch (...) {
      done = next;
      throw;
    }
    done = next;
  }

  static Writer<T> typed(unsigned long long handle) {
    Writer<T> writer;
    writer.handle_ = handle;
    return writer;
  }

  detail::RawChannel raw_;
};

/// Frees the rings that ended channels have left for reuse, and returns how many bytes that was.
/// Like cudaFree, it waits until every kernel on the devices of those rings has ended.
std::size_t trim_cache();

}  // namespace hoststream

#pragma GCC diagnostic pop
