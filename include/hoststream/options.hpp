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

/// Chooses how a channel's records get from the GPU to host memory.
enum class Mode : std::uint8_t {
  /// The kernel stores its records straight into mapped pinned memory.
  zerocopy,
  /// The kernel stores its records in device memory, and the copy engine fetches them in batches.
  batch
};

/// Chooses where the code that pushes or reads records runs.
enum class Backend : std::uint8_t {
  /// It runs in kernels on a GPU.
  cuda,
  /// It runs on host threads, which follow the same protocol as kernels. No GPU is needed.
  cpu
};

/// Chooses what a push does when the ring is full.
enum class Overflow : std::uint8_t {
  /// The push waits until the consumer has made room.
  block,
  /// The push gives up, and its record is counted in Stats::dropped.
  drop
};

/// Chooses what a poller, the host thread that delivers a partition's records, does while its ring
/// is empty.
enum class Wait : std::uint8_t {
  /// It spins briefly and then sleeps. One thread watches the rings of all sleeping pollers, so
  /// idle channels cost little, but the first record after a quiet spell arrives later.
  adaptive,
  /// It never sleeps. That gives the lowest latency, and keeps a core busy for each partition.
  spin
};

/// Returns the enumerator's name, such as "zerocopy".
std::string_view to_string(Mode mode) noexcept;
std::string_view to_string(Backend backend) noexcept;
std::string_view to_string(Overflow overflow) noexcept;
std::string_view to_string(Wait wait) noexcept;

/// Returns the size of a ring for which none is given. Batch mode needs the larger one to keep the
/// copy engine busy while the host reads the batches before.
constexpr std::size_t default_capacity_bytes(Mode mode) noexcept {
  return std::size_t{mode == Mode::batch ? 8U : 4U} << 20;
}

/// How a Channel is set up. Fields are only ever appended, so designated initializers stay valid.
struct Options {
  /// Whether kernels store records into host memory themselves, or the copy engine fetches them.
  Mode mode = Mode::zerocopy;
  /// Whether kernels push the records, or host threads do.
  Backend backend = Backend::cuda;
  /// The CUDA device. By default, it is the calling thread's current one.
  std::optional<int> device{};
  /// The size of each partition's ring, from one record to 1 GiB. It is rounded down to a power of
  /// two of records. By default, it is 4 MiB, or 8 MiB if `mode` is initialized to Mode::batch.
  std::size_t capacity_bytes = default_capacity_bytes(mode);
  /// The number of partitions, from 1 to 64. Each is an independent ring with its own poller
  /// thread, and records keep their order only within a partition.
  int partitions = 1;
  /// Whether a push that finds the ring full waits, or drops its record.
  Overflow overflow = Overflow::block;
  /// Whether a poller sleeps or spins while its ring is empty.
  Wait wait = Wait::adaptive;
  /// Batch mode starts a copy once this many bytes have gathered, or earlier if `linger` has
  /// passed. 0 means a quarter of the ring.
  std::size_t batch_bytes = 0;
  /// Batch mode starts a copy once the oldest record has waited this long, even if less than
  /// `batch_bytes` has gathered.
  Seconds linger = std::chrono::microseconds(100);
  /// The poller thread of partition i runs on the CPU `consumer_cpus[i % size]`. By default, the
  /// pollers run on the CPUs near the GPU.
  std::vector<int> consumer_cpus{};
  /// How long pending work may go without progress before that is reported to `on_stall`.
  Seconds stall_timeout = std::chrono::seconds(2);
  /// This is called on a library thread, once for each stall. Partitions that are stalled by the
  /// same cause count as one stall. By default, the message goes to stderr.
  std::function<void(const Stall&)> on_stall{};
};

/// How one subscriber is called.
struct SubscribeOptions {
  /// Lets the threads of several partitions call this subscriber at the same time. If it is false,
  /// the calls overlap neither each other nor those of any other subscriber for which it is false.
  bool concurrent = false;
  /// This is called once, after the last record and before `finish` returns. That also happens
  /// after a cancel or a device fault.
  std::function<void(const Stats&)> on_end{};
};

}  // namespace hoststream
