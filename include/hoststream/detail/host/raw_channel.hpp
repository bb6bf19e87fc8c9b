// The compiled, untyped channel under Channel<T>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <hoststream/detail/host/streams.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/listener.hpp>
#include <hoststream/options.hpp>
#include <hoststream/records.hpp>
#include <memory>
#include <optional>

namespace hoststream::detail {

class ChannelPort;
class Core;
class ListenerThread;

/// Asks a per-record loop to return to the library: after a cancel, or to show progress.
class Interrupt {
 public:
  void set(bool raised) noexcept { __atomic_store_n(&raised_, raised, __ATOMIC_SEQ_CST); }

  [[nodiscard]] bool raised() const noexcept {
#if defined(__GNUC__) && !defined(__clang__) && !defined(__SANITIZE_THREAD__)
    // The same instruction, but around an atomic load GCC spills the callback's sums to memory.
    return *static_cast<const volatile bool*>(&raised_);
#else
    return __atomic_load_n(&raised_, __ATOMIC_RELAXED);
#endif
  }

 private:
  bool raised_ = false;
};

/// The processor's own prefetch stops at the end of each page. This is assembly because GCC spills
/// a callback's sums around __builtin_prefetch.
inline void prefetch_a_page_on([[maybe_unused]] const void* from) noexcept {
#if defined(__x86_64__) && !defined(__CUDA_ARCH__)
  asm volatile("prefetcht0 4096(%0)" : : "r"(from));
#endif
}

/// Handles at least one of `records` from index `done` on, and leaves in `done` how far it got,
/// even if it throws.
using RawCallback =
    std::function<void(const RawRecords& records, const Interrupt& interrupt, std::size_t& done)>;

/// A listener's callback, which handles all of `records`.
using RawListen = std::function<void(const RawRecords& records)>;

enum class Received : std::uint8_t { nothing, records, timed_out, ended };

class RawLease {
 public:
  RawLease() = default;
  explicit RawLease(Received outcome) noexcept : outcome_(outcome) {}
  RawLease(std::shared_ptr<ChannelPort> port, const RawRecords& records, u32 number,
           u32 runs) noexcept;
  RawLease(RawLease&& other) noexcept { swap(other); }
  RawLease& operator=(RawLease other) noexcept {
    swap(other);
    return *this;
  }
  ~RawLease();

  [[nodiscard]] const RawRecords& records() const noexcept { return records_; }
  [[nodiscard]] bool is(Received outcome) const noexcept { return outcome_ == outcome; }

 private:
  void swap(RawLease& other) noexcept;

  std::shared_ptr<ChannelPort> port_;
  RawRecords records_;
  u32 number_ = 0;  // Of the first of its runs.
  u32 runs_ = 0;
  Received outcome_ = Received::nothing;
};

/// How `receive` serves a language whose calls are slow, and whose waits come in slices.
struct Receiving {
  /// Adds the waiting runs that follow in memory, up to this size or a quarter of the ring.
  std::size_t join_bytes = 0;
  /// The caller will call again after a timeout, so it counts as waiting for the kernel.
  bool will_retry = false;
};

/// Goes on with a drain or a finish for up to `timeout`, and returns true once that is done. The
/// slices count as one wait, so that a thread which waits for itself is still found out.
using RawWait = std::function<bool(Seconds timeout)>;

/// Where a channel's counters start. Tests start them just below a wrap.
struct Origin {
  Cursor cursor = 0;
  std::uint64_t sequence = 0;
};

/// What a channel carries.
struct RecordFormat {
  std::size_t bytes;  ///< Of a record, or of the unit in which messages are stored.
  bool messages;
};

/// Refers to a channel without keeping it alive, wherever it is moved; by default, to none.
class WeakChannel {
 public:
  WeakChannel() = default;
  explicit WeakChannel(std::weak_ptr<Core> core) noexcept : core_(std::move(core)) {}

  [[nodiscard]] bool gone() const noexcept { return core_.expired(); }
  [[nodiscard]] bool cancelled() const noexcept;
  void cancel() const noexcept;
  /// As if a callback had thrown. It does nothing once the channel has ended.
  void fail(std::exception_ptr failure) const noexcept;
  /// Has `exit` wind the channel down before it destroys any static object that exists by now.
  void precede_statics() const noexcept;

 private:
  std::weak_ptr<Core> core_;
};

/// Channel<T> documents these members.
class RawChannel {
 public:
  RawChannel(RecordFormat format, const Options& options, Origin origin);
  explicit RawChannel(std::shared_ptr<ChannelPort> port) noexcept : port_(std::move(port)) {}
  RawChannel(RawChannel&& other) noexcept;
  RawChannel& operator=(RawChannel&& other) noexcept;
  ~RawChannel();

  u64 writer(std::optional<int> partition);
  void subscribe(RawCallback callback, SubscribeOptions options);
  std::shared_ptr<ListenerThread> listen(RawListen callback, const ListenOptions& options);
  RawLease receive(Seconds timeout, Receiving how = {});
  int fd();
  bool drain_for(Seconds timeout, const Streams& streams);
  void close(const Streams& streams);
  std::optional<Stats> finish_for(Seconds timeout, const Streams& streams);
  RawWait begin_drain(const Streams& streams);
  RawWait begin_finish(const Streams& streams);
  void request_stop() noexcept;
  void cancel() noexcept;
  /// These two give what a producer would see.
  [[nodiscard]] bool stop_requested() const;
  [[nodiscard]] bool paused() const;
  [[nodiscard]] Stats stats() const noexcept;
  [[nodiscard]] Stats partition_stats(int partition) const;
  [[nodiscard]] std::size_t capacity() const;
  [[nodiscard]] int partitions() const;
  [[nodiscard]] WeakChannel weak() const noexcept;
  /// All that the destructor does, except that the memory and the members stay usable.
  void shut_down() noexcept;

 private:
  friend struct Access;
  friend class RawFeed;
  friend class RawResident;

  [[nodiscard]] bool usable() const noexcept;
  [[nodiscard]] ChannelPort& port() const;
  [[nodiscard]] std::shared_ptr<Core> core() const;

  std::shared_ptr<ChannelPort> port_;
};

/// The way into a Channel for feeds, sinks, taps and the library's tests.
struct Access {
  template <class Typed>
  static auto& raw(Typed& channel) {
    return channel.raw_;
  }
  static ChannelPort& port(const RawChannel& raw) { return raw.port(); }
  template <class Typed>
  static Typed around(RawChannel raw) {
    return Typed(std::move(raw));
  }
  template <class Typed>
  static Typed starting_at(Origin origin, const Options& options) {
    return Typed(options, origin);
  }
};

}  // namespace hoststream::detail
