// The host side. It compiles with a plain C++ compiler and needs no CUDA header.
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

/// Carries records of type T from running kernels to the host, and owns the memory and threads.
/// With Message for T, it carries messages of any length.
///
/// Any thread may call any member. `streams...` are cudaStream_t values, 0, or ranges of streams;
/// the CPU backend takes none. On a moved-from channel, and in the child of a `fork`, the noexcept
/// members do nothing and the others throw std::logic_error.
///
/// The destructor cancels, waits for running callbacks and starts no more. It never waits for the
/// GPU, and a kernel may go on using its writer.
template <class T>
class Channel {
 public:
  /// Throws std::invalid_argument for a bad option, and Error if the GPU or the memory is missing.
  explicit Channel(const Options& options = {}) : Channel(options, detail::Origin{}) {}

  /// A writer that spreads blocks (or CPU threads) over the partitions.
  [[nodiscard]] Writer<T> writer() { return typed(raw_.writer(std::nullopt)); }
  /// A writer to one partition.
  [[nodiscard]] Writer<T> writer(int partition) { return typed(raw_.writer(partition)); }

  /// Calls `callback(const T&)` for each record, on a poller thread. Subscribe before the first
  /// `writer()`. If it throws, the channel is cancelled, and `drain` and `finish` rethrow.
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

  /// The same with `callback(Records<T>)`, which is never empty and is valid during the call.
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

  /// Calls `callback(Records<T>)` with the records from now on, on a thread of the listener's own.
  /// Listeners may come and go at any time. If the callback throws, only that listener ends. One
  /// that is there before the first `writer()` counts as a subscriber, so `receive` cannot be used.
  template <std::invocable<Records<T>> F>
  [[nodiscard]] Listener listen(F callback, const ListenOptions& options = {}) {
    return Listener(raw_.listen([f = std::make_shared<F>(std::move(callback))](
                                    const detail::RawRecords& raw) { (*f)(Records<T>(raw)); },
                                options));
  }

  /// Pulls records from a channel without subscribers. With a timeout of 0 it never blocks. After a
  /// fault it hands out what was saved, then throws.
  [[nodiscard]] Lease<T> receive(Seconds timeout = forever) {
    return Lease<T>(raw_.receive(timeout));
  }

  /// A descriptor for poll, epoll or an event loop, on a channel without subscribers. It is
  /// readable for as long as `receive(0)` would bring records, the end or a failure. The channel
  /// owns it: do not read or close it.
  [[nodiscard]] int fd() { return raw_.fd(); }

  /// Returns once all that is pushed by work now queued on `streams` has been handled or counted.
  /// The channel stays open. Rethrows the channel's failure, if it has one.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void drain(const Streams&... streams) {
    raw_.drain_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// The same, but returns false if that has not happened within `timeout`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] bool drain_for(Seconds timeout, const Streams&... streams) {
    return raw_.drain_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Declares that no producer follows the work now queued on `streams`; with none, that all
  /// producers are done. Does not block. The channel ends when that work is done and the ring is
  /// empty. The first call counts: a later one may repeat its streams, but not add any.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void close(const Streams&... streams) {
    raw_.close(detail::list_streams<PerThread>(streams...));
  }

  /// Closes, waits for the end, and returns the final counts or rethrows the channel's failure.
  /// Calling it again gives the same outcome.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  Stats finish(const Streams&... streams) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a timeout leaves it empty
    return *raw_.finish_for(forever, detail::list_streams<PerThread>(streams...));
  }

  /// The same, or nothing if the channel has not ended within `timeout`. It stays closed.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] std::optional<Stats> finish_for(Seconds timeout, const Streams&... streams) {
    return raw_.finish_for(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Makes `Writer::stop_requested` true. What kernels still push is delivered. Safe in callbacks
  /// and signal handlers.
  void request_stop() noexcept { raw_.request_stop(); }

  /// Also ends delivery, and makes pushes fail once the device sees it. Records in the ring are
  /// counted as discarded. Safe in callbacks and signal handlers.
  void cancel() noexcept { raw_.cancel(); }

  /// The counts so far; it answers at any time, after a failure too.
  [[nodiscard]] Stats stats() const noexcept { return raw_.stats(); }

  /// The figures of one partition, with the whole channel's `exact`, `cancelled` and `failed`.
  [[nodiscard]] Stats partition_stats(int partition) const {
    return raw_.partition_stats(partition);
  }

  /// The records that each partition's ring holds; of messages, the 16-byte units.
  [[nodiscard]] std::size_t capacity() const { return raw_.capacity(); }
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

  static Writer<T> typed(const detail::RawWriter& raw) { return {raw.ring, raw.handle}; }

  detail::RawChannel raw_;
};

/// Frees the rings that ended channels have left for reuse, and returns how many bytes that was.
/// Like cudaFree, it waits until every running kernel on those devices has ended.
std::size_t trim_cache();

}  // namespace hoststream

#pragma GCC diagnostic pop
