// A log for kernels, in place of the device's printf and assert. Link hoststream::log.
#pragma once

#include <hoststream/channel.hpp>
#include <hoststream/log_entry.hpp>
#include <hoststream/log_options.hpp>
#include <hoststream/logger.cuh>

// See channel.hpp.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wattributes"

namespace hoststream {
namespace detail {
class OpenLog;
using LogCallback = std::function<void(const LogEntry&)>;
}  // namespace detail

/// Receives what kernels send with HOSTSTREAM_PRINTF and HOSTSTREAM_CHECK, while they run. Any
/// thread may call any member. `streams...` are as for a Channel.
///
/// A log ends as a Channel does. So its destructor, `exit` and an uncaught exception all deliver
/// what has been sent.
class Log {
 public:
  /// Makes a log that writes a line for each entry to `options.file`, which by default is stderr.
  /// Throws std::invalid_argument for a bad option, and Error if the GPU or the memory is missing.
  explicit Log(const LogOptions& options = {}) : Log(options, nullptr) {}

  /// Makes a log that calls `callback(const LogEntry&)` on a library thread, one entry at a time.
  /// If the callback throws, the log is cancelled, and `drain` and `finish` rethrow.
  template <std::invocable<const LogEntry&> F>
  explicit Log(F callback, const LogOptions& options = {})
      : Log(options, [f = std::make_shared<F>(std::move(callback))](const LogEntry& entry) {
          (*f)(entry);
        }) {}

  Log(Log&&) noexcept;
  Log& operator=(Log&&) noexcept;
  ~Log();

  /// Gives the logger for kernels, or for host threads on the CPU backend.
  [[nodiscard]] Logger logger() const;

  /// Gives how often checks have failed, in all that has been delivered so far. After `drain` or
  /// `finish`, that is every failure of their streams' work.
  [[nodiscard]] std::uint64_t failed_checks() const;

  /// Returns once all that is logged by the work now queued on `streams` has been delivered.
  /// Rethrows the log's failure, such as a kernel's fault, if it has one.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  void drain(const Streams&... streams) {
    drain_after(forever, detail::list_streams<PerThread>(streams...));
  }

  /// Does what `drain` does, but returns false if that has not happened within `timeout`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] bool drain_for(Seconds timeout, const Streams&... streams) {
    return drain_after(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Waits for the work now queued on `streams`, or without any on the whole device. It then
  /// delivers the rest, and ends the log. Returns the counts of entries, or rethrows the log's
  /// failure.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  Stats finish(const Streams&... streams) {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only a timeout leaves it empty
    return *finish_after(forever, detail::list_streams<PerThread>(streams...));
  }

  /// Does what `finish` does, but returns std::nullopt if the end has not come within `timeout`.
  template <class... Streams, bool PerThread = HOSTSTREAM_PER_THREAD_STREAM>
  [[nodiscard]] std::optional<Stats> finish_for(Seconds timeout, const Streams&... streams) {
    return finish_after(timeout, detail::list_streams<PerThread>(streams...));
  }

  /// Discards the entries that have not been delivered, and frees the threads that wait for room.
  void cancel() noexcept;

  /// Returns the counts of entries so far.
  [[nodiscard]] Stats stats() const noexcept;

 private:
  Log(const LogOptions& options, const detail::LogCallback& callback);
  [[nodiscard]] detail::OpenLog& open() const;
  bool drain_after(Seconds timeout, const detail::Streams& streams);
  std::optional<Stats> finish_after(Seconds timeout, const detail::Streams& streams);

  std::shared_ptr<detail::OpenLog> log_;
};

}  // namespace hoststream

#pragma GCC diagnostic pop
