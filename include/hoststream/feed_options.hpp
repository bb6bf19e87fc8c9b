#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <hoststream/options.hpp>
#include <optional>

namespace hoststream {

/// How a Feed is set up. Fields are only ever appended, so designated initializers stay valid.
struct FeedOptions {
  /// What each partition holds unread: one record to 1 GiB. Its ring takes an eighth more.
  std::size_t capacity_bytes = std::size_t{4} << 20;
  /// Independent rings: 1 to 1,024.
  int partitions = 1;

  /// These four are as in Options, with the same defaults. A feed made from a channel takes them
  /// from there, and refuses others.
  std::optional<Backend> backend{};
  std::optional<int> device{};
  std::optional<Seconds> stall_timeout{};
  std::function<void(const Stall&)> on_stall{};
};

/// What was written and has not been read is waiting, or was left by a stop or a failure.
struct FeedStats {
  std::uint64_t written = 0;
  std::uint64_t read = 0;

  friend bool operator==(const FeedStats&, const FeedStats&) = default;
};

/// What became of a write.
struct WriteResult {
  /// The records that went in, from the first on.
  std::size_t count = 0;
  /// The rest found no room in time.
  bool timed_out = false;
  /// The rest was refused after a stop or a cancel. Stop writing.
  bool stopped = false;

  /// True if all went in.
  explicit operator bool() const noexcept { return !timed_out && !stopped; }
};

}  // namespace hoststream
