#pragma once

#include <cstddef>
#include <cstdint>

namespace hoststream {

namespace detail {
struct RawRecords {
  const void* data = nullptr;
  std::size_t count = 0;
  int partition = 0;
  std::uint64_t sequence = 0;
};
}  // namespace detail

/// Consecutive records of one partition, where they lie in the ring. It is a contiguous range and
/// converts to std::span<const T>. It is valid during a callback, or while its Lease is held.
template <class T>
class Records {
 public:
  Records() = default;
  explicit Records(const detail::RawRecords& raw) noexcept : raw_(raw) {}

  [[nodiscard]] const T* data() const noexcept { return static_cast<const T*>(raw_.data); }
  [[nodiscard]] std::size_t size() const noexcept { return raw_.count; }
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  [[nodiscard]] const T* begin() const noexcept { return data(); }
  [[nodiscard]] const T* end() const noexcept { return data() + size(); }
  const T& operator[](std::size_t index) const noexcept { return data()[index]; }

  [[nodiscard]] int partition() const noexcept { return raw_.partition; }
  /// The number of the first record. Each partition counts from 0, without gaps.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return raw_.sequence; }

 private:
  detail::RawRecords raw_;
};

}  // namespace hoststream
