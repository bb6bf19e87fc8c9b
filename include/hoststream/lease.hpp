#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <hoststream/records.hpp>
#include <utility>

namespace hoststream {

/// What `Channel::receive` gives: records, a timeout or the end.
///
/// A lease keeps its part of the ring from being overwritten, and keeps the memory alive even if
/// the channel is destroyed. Leases may be released in any order and on any thread, but the ring
/// is reused only up to the oldest one held, and a partition gives at most 4,094 more leases until
/// that one is released. A moved-from or released lease is empty.
template <class T>
class Lease {
 public:
  Lease() = default;
  explicit Lease(detail::RawLease raw) noexcept : raw_(std::move(raw)) {}

  /// True if it holds records; there is then at least one.
  explicit operator bool() const noexcept { return raw_.records().count != 0; }
  [[nodiscard]] bool timed_out() const noexcept { return raw_.is(detail::Received::timed_out); }
  /// True if no more records will come.
  [[nodiscard]] bool ended() const noexcept { return raw_.is(detail::Received::ended); }

  [[nodiscard]] Records<T> records() const noexcept { return Records<T>(raw_.records()); }
  [[nodiscard]] auto begin() const noexcept { return records().begin(); }
  [[nodiscard]] auto end() const noexcept { return records().end(); }

  /// Gives the records back, as the destructor does.
  void release() noexcept { raw_ = {}; }

 private:
  detail::RawLease raw_;
};

}  // namespace hoststream
