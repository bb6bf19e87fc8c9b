#pragma once

#include <atomic>
#include <hoststream/log.hpp>
#include <map>
#include <memory>
#include <tuple>

#include "log/clock.hpp"
#include "log/formatters.hpp"
#include "log/lines.hpp"
#include "log/received.hpp"

namespace hoststream::detail::log {

/// A log's subscriber. It turns messages into entries, counts failed checks, and passes the entries
/// on. The channel calls `take`, `take_many` and `end` one at a time.
class Reporter {
 public:
  /// Without a callback, it writes lines to the options' file. It counts its writes in the
  /// channel's `beats`, so that a slow file is not taken for a stuck one.
  Reporter(const LogOptions& options, LogCallback callback, std::atomic<u64>& beats);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  /// Passes on entries that have just arrived.
  template <class Messages>
  void take(const Messages& messages);
  /// Does what `take` does for a file, with the help of other threads in a flood.
  void take_many(Records<Message> messages);
  /// Gives the final count of each check whose failures have not all been shown.
  void end();
  [[nodiscard]] u64 failed_checks() const { return failed_checks_; }

 private:
  /// One HOSTSTREAM_CHECK that has failed.
  struct Check {
    u64 failures = 0;
    u64 told = 0;  ///< The failures that entries have accounted for.
    u32 entries = 0;
    LogEntry last;  ///< Of the last failure, without its views.
  };
  /// The line, the file, the condition and the format.
  using Place = std::tuple<u32, std::string, std::string, std::string>;

  void write(Lines& lines);
  void take_one(const Received& received);
  void take_failure(const Received& received, LogEntry entry);
  [[nodiscard]] std::string_view format_of(const Received& received) const;
  void tell_count(const Place& place, Check& check);
  void pass_on(LogEntry& entry);

  LogCallback callback_;
  std::FILE* file_;
  std::atomic<u64>& beats_;
  bool stops_at_failed_check_;
  DeviceClock clock_;
  Lines lines_;
  std::unique_ptr<Formatters> formatters_;  // From the first flood until the end.
  unsigned forks_ = fork_depth();
  std::string text_;
  std::map<Place, Check, std::less<>> checks_;
  std::atomic<u64> failed_checks_{0};
  bool has_thrown_ = false;
};

/// A channel of messages, with the reporter that is subscribed to it.
struct LogChannel {
  LogChannel(const LogOptions& options, const LogCallback& callback);

  Channel<Message> channel;
  std::shared_ptr<Reporter> reporter;
  Logger logger;
};

}  // namespace hoststream::detail::log
