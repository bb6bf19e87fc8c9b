#pragma once

#include <array>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <hoststream/detail/host/raw_channel.hpp>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

namespace hoststream::detail::nats {

/// The records of one message.
struct Parcel {
  u64 number;  ///< Parcels are numbered, sent and settled in the order in which they were begun.
  int partition;
  u64 sequence;  ///< Of the first record.
  std::vector<char> bytes;
};

/// The window: holds records from `put` until they are acknowledged. Writers on any thread gather
/// them into parcels, which one sender takes.
class Outbox {
 public:
  Outbox(std::string name, std::size_t record_bytes, std::size_t window_bytes);

  // For writers. The first two throw the failure. Once `caller` is cancelled, they wait for only a
  // moment more, and then throw too.
  void put(const char* records, std::size_t count, int partition, const WeakChannel& caller);
  void flush(const WeakChannel& caller);
  void report_to(const WeakChannel& channel);
  /// Waits for what is left until the sender gives up, unless a cancel has ended the last wait. If
  /// records are lost and nobody has been told, it says so on stderr.
  void wind_down() noexcept;
  void dismiss() noexcept;
  [[nodiscard]] u64 stored() const noexcept { return stored_; }
  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  // For the sender.
  /// Before the first `put`: the most that a message's data may take.
  void limit_parcels(std::size_t bytes);
  /// The oldest parcel. Unless `eager`, it goes on gathering until some parcel is full.
  std::optional<Parcel> take(bool eager);
  /// Waits for a parcel, or for the dismissal.
  void await_parcel();
  /// Sleeps, unless the sender is dismissed.
  void nap(Seconds time);
  [[nodiscard]] bool dismissed() const { return dismissed_; }
  /// The oldest parcel that was taken has been acknowledged.
  void settle(Parcel parcel);
  /// Keeps the first cause, tells the channels, and dismisses the sender.
  void fail(const std::string& cause);

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Lane {
    Parcel* open = nullptr;  // In `waiting_`, and not full.
    u64 sequence = 0;
  };

  template <class Condition>
  void await(Lock& lock, const WeakChannel& caller, Condition condition);
  Parcel& open_parcel(int partition);
  void recycle(std::vector<char> bytes);
  [[nodiscard]] std::string account(const std::string& cause) const;

  const std::string name_;
  const std::size_t record_bytes_;
  const std::size_t window_bytes_;
  std::size_t parcel_bytes_ = 0;
  std::atomic<u64> stored_{0};
  std::atomic<bool> dismissed_{false};

  std::mutex mutex_;
  std::condition_variable for_writers_;
  std::condition_variable for_sender_;
  std::deque<Parcel> waiting_;
  std::size_t full_ = 0;  // Of those waiting.
  std::array<Lane, max_partitions> lanes_;
  std::vector<std::vector<char>> spare_;  // Fresh buffers would cost a page fault for each 4 KiB.
  std::size_t held_bytes_ = 0;
  u64 begun_ = 0;
  u64 settled_ = 0;
  std::exception_ptr failure_;
  bool failure_heard_ = false;
  bool is_shared_ = false;  // It has taken records from more than one channel, or from none.
  bool cancelled_ = false;
  std::vector<WeakChannel> channels_;
};

}  // namespace hoststream::detail::nats
