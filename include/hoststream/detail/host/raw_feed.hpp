// The compiled, untyped feed under Feed<T>.
#pragma once

#include <cstddef>
#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>
#include <hoststream/feed_options.hpp>
#include <memory>
#include <optional>

namespace hoststream::detail {

class FeedWriting;

/// Reservation<T> documents these members.
class RawReservation {
 public:
  RawReservation() = default;
  RawReservation(RawReservation&& other) noexcept { swap(other); }
  RawReservation& operator=(RawReservation other) noexcept {
    swap(other);
    return *this;
  }
  ~RawReservation();

  [[nodiscard]] void* data() const noexcept { return data_; }
  [[nodiscard]] const WriteResult& outcome() const noexcept { return outcome_; }
  void commit(std::size_t count);

 private:
  friend class RawFeed;
  void swap(RawReservation& other) noexcept;

  std::shared_ptr<FeedWriting> writing_;  // Set while it has the partition's turn.
  u32 partition_ = 0;
  void* data_ = nullptr;
  WriteResult outcome_;
};

struct RawReader {
  FeedRing ring;
  u64 handle;
};

/// Feed<T> documents these members.
class RawFeed {
 public:
  RawFeed(std::size_t record_bytes, const FeedOptions& options, RawChannel* channel);
  RawFeed(RawFeed&& other) noexcept;
  RawFeed& operator=(RawFeed&& other) noexcept;
  ~RawFeed();

  RawReader reader(std::optional<int> partition);
  WriteResult write(const void* records, std::size_t count, int partition, Seconds timeout);
  RawReservation reserve(std::size_t most, int partition, Seconds timeout);
  void close() noexcept;
  void watch(const Streams& streams);
  std::optional<FeedStats> finish_for(Seconds timeout, const Streams& streams);
  RawWait begin_finish(const Streams& streams);
  void request_stop() noexcept;
  void cancel() noexcept;
  [[nodiscard]] FeedStats stats() const noexcept;
  [[nodiscard]] const FeedRing& ring() const;
  /// All that the destructor does, except that the memory and the members stay usable.
  void shut_down() noexcept;

 private:
  friend class Managed;

  [[nodiscard]] bool usable() const noexcept;
  [[nodiscard]] FeedWriting& writing() const;

  std::shared_ptr<FeedWriting> writing_;
};

}  // namespace hoststream::detail
