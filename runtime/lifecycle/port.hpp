#pragma once

#include <array>
#include <hoststream/stall.hpp>
#include <hoststream/stats.hpp>
#include <optional>

#include "memory/storage.hpp"

namespace hoststream::detail {

/// What a partition's pending work waits for, if it has any, and counters that move when it does.
struct Sample {
  std::optional<StallCause> cause;
  std::array<u64, 3> progress{};
  friend bool operator==(const Sample&, const Sample&) = default;
};

/// What the samples of one round have shown so far.
struct Overview {
  bool kernel_blocked = false;  ///< A kernel waits for the host, which has a report of its own.
  u64 results = 0;              ///< Rises as long as kernels bring results.
};

/// Work that waits for the calling thread, and that no other thread is likely to take on.
struct Backlog {
  u64 progress;      ///< Rises when the thread does some of it.
  Seconds patience;  ///< How long it may stand still.
  const char* advice;
};

/// A way by which records pass between kernels and the host, as the watchdog sees it. No function
/// of the three interfaces in this file waits.
class Port : public Interface {
 public:
  [[nodiscard]] virtual u32 partitions() const = 0;
  /// Says how a partition stands now. `last` is what the call before gave.
  virtual Sample sample(u32 partition, const Sample& last, Overview& overview) = 0;
  /// The words that start a stall's message, such as "partition".
  [[nodiscard]] virtual const char* partition_name() const = 0;
  /// What is wrong in a stall, and what to do about it.
  [[nodiscard]] virtual const char* explain(StallCause cause) const = 0;
  /// Only the owner's carry requests.
  [[nodiscard]] virtual Signals signals() const = 0;
};

/// A port that gives kernels input: a feed.
class Input : public Port {
 public:
  virtual void close() noexcept = 0;
  /// The records for which a reader is expected.
  [[nodiscard]] virtual u64 awaited() const noexcept = 0;
  /// Called before each slice of a Resident, while no kernel reads. From now on, kernels see the
  /// end of this input only if they have read all of it. Returns true if they have.
  virtual bool prepare_slice() = 0;
  /// The kernels have ended without a fault.
  virtual void on_producers_done() = 0;
  /// True once the lifecycle has no more reason to know of it.
  [[nodiscard]] virtual bool spent() const = 0;
};

/// How an owner's delivery stands, for its ending.
struct Delivery {
  bool over = true;
  bool pulled = false;   ///< Somebody has asked for its records with `receive`.
  bool pending = false;  ///< Records wait for a `receive`.
  bool awaited = false;  ///< Records are sure to come.
  u64 arrivals = 0;      ///< Rises while records come that are worth any wait.
  u64 activity = 0;      ///< Changes whenever a callback or a copy starts or ends.
};

/// What a lifecycle asks of its first port: a channel, or a feed that stands alone.
class Owner : public Interface {
 public:
  /// Ends the set-up, unless that is over.
  virtual void open() = 0;
  /// True if it has records to hand to the user after the kernels' end. It then calls `end` and
  /// `freeze` on the lifecycle itself.
  [[nodiscard]] virtual bool delivers() const { return false; }
  /// The phase has changed, or a cancel has come. This must be safe in a signal handler.
  virtual void wake() noexcept {}
  /// Fails the lifecycle if a kernel has reported a mistake that only this port can explain.
  virtual void check_reports() {}
  [[nodiscard]] virtual std::optional<Backlog> backlog() { return std::nullopt; }
  [[nodiscard]] virtual Delivery delivery() { return {}; }
  [[nodiscard]] virtual int running_callbacks() const { return 0; }
  /// The counts of records. The lifecycle adds the flags.
  [[nodiscard]] virtual Stats counts() const noexcept { return {}; }
  /// Lets each blocking listener take what is published, and detaches it, before an ending cancels.
  virtual void spare_listeners() {}
  /// May start to count the pushes that have come since the end. Returns true if no count is under
  /// way.
  virtual bool count_late_pushes(bool /*may_start*/) { return true; }
};

}  // namespace hoststream::detail
