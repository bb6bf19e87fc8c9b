#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <hoststream/stall.hpp>
#include <hoststream/stats.hpp>
#include <optional>
#include <string_view>
#include <vector>

namespace hoststream {

/// Who moves the bytes across the link.
enum class Mode : std::uint8_t {
  zerocopy,  ///< The kernel, by storing into mapped pinned memory.
  batch      ///< The copy engine, from a ring in device memory.
};

/// Who produces.
enum class Backend : std::uint8_t {
  cuda,  ///< Kernels.
  cpu    ///< Host threads, running the same protocol. It needs no GPU.
};

/// What a push does when the ring is full.
enum class Overflow : std::uint8_t {
  block,  ///< Wait for the consumer.
  drop    ///< Give up, and count the record in Stats::dropped.
};

/// What a poller does when the ring is empty.
enum class Wait : std::uint8_t {
  adaptive,  ///< Spin briefly, then sleep. All idle channels share the cost of looking.
  spin       ///< Keep a core busy for each partition, for the lowest latency.
};

/// The enumerator's name, such as "zerocopy".
std::string_view to_string(Mode mode) noexcept;
std::string_view to_string(Backend backend) noexcept;
std::string_view to_string(Overflow overflow) noexcept;
std::string_view to_string(Wait wait) noexcept;

/// How a Channel is set up. Fields are only ever appended, so designated initializers stay valid.
struct Options {
  Mode mode = Mode::zerocopy;
  Backend backend = Backend::cuda;
  /// The CUDA device; by default the calling thread's current one.
  std::optional<int> device{};
  /// The size of each partition's ring, from one record to 1 GiB. It is rounded down to a power of
  /// two of records.
  std::size_t capacity_bytes = std::size_t{4} << 20;
  /// Independent rings, each with its own poller thread: 1 to 64.
  int partitions = 1;
  Overflow overflow = Overflow::block;
  Wait wait = Wait::adaptive;
  /// Batch mode starts a copy when this much has gathered; 0 means a quarter of the ring ...
  std::size_t batch_bytes = 0;
  /// ... or when the oldest record has waited this long.
  Seconds linger = std::chrono::microseconds(100);
  /// Partition i's poller runs on `consumer_cpus[i % size]`; by default, on the CPUs near the GPU.
  std::vector<int> consumer_cpus{};
  /// How long pending work may go without progress before `on_stall` is told.
  Seconds stall_timeout = std::chrono::seconds(2);
  /// Called on a library thread, once for each stall; partitions that are stalled by the same cause
  /// count as one. By default the message goes to stderr.
  std::function<void(const Stall&)> on_stall{};
};

/// How one subscriber is called.
struct SubscribeOptions {
  /// Lets partitions call this subscriber side by side. Otherwise its calls overlap neither each
  /// other nor those of any other such subscriber.
  bool concurrent = false;
  /// Runs once, after the last record and before `finish` returns, also after a cancel or a fault.
  std::function<void(const Stats&)> on_end{};
};

}  // namespace hoststream
