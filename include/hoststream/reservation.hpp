#pragma once

#include <cstddef>
#include <hoststream/detail/host/raw_feed.hpp>
#include <utility>

namespace hoststream {

/// What `Feed::reserve` gives: room in the ring itself, a timeout or a stop.
///
/// It is a contiguous range of records with unspecified contents. Until it is committed or
/// destroyed, other writers of its partition wait; the thread that made it would wait for itself,
/// so its calls without a timeout throw. It keeps its memory alive beyond the feed.
template <class T>
class Reservation {
 public:
  Reservation() = default;
  explicit Reservation(detail::RawReservation raw) noexcept : raw_(std::move(raw)) {}

  /// True if it has room for at least one record.
  explicit operator bool() const noexcept { return size() != 0; }
  [[nodiscard]] bool timed_out() const noexcept { return raw_.outcome().timed_out; }
  [[nodiscard]] bool stopped() const noexcept { return raw_.outcome().stopped; }

  [[nodiscard]] T* data() const noexcept { return static_cast<T*>(raw_.data()); }
  [[nodiscard]] std::size_t size() const noexcept { return raw_.outcome().count; }
  [[nodiscard]] T* begin() const noexcept { return data(); }
  [[nodiscard]] T* end() const noexcept { return data() + size(); }
  T& operator[](std::size_t index) const noexcept { return data()[index]; }

  /// Publishes the first `count` records, and leaves this empty. Without a commit, nothing is
  /// written. Throws std::logic_error for more than `size()` or after `close`, and Error if the
  /// readers have ended.
  void commit(std::size_t count) { raw_.commit(count); }

 private:
  detail::RawReservation raw_;
};

}  // namespace hoststream
