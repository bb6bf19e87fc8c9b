#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/wire/buffer_header.hpp>
#include <hoststream/records.hpp>
#include <span>

namespace hoststream {

/// What a Tap delivers: a view of the bytes of one `send`, and its tag. It is valid during the
/// callback, or while its Lease is held.
class Buffer {
 public:
  /// For the library's own use. A tap's ring holds a message for each buffer.
  explicit Buffer(Message carrier) noexcept
      : header_(reinterpret_cast<const detail::BufferHeader*>(carrier.data() -
                                                              sizeof(detail::MessageUnit))) {}

  [[nodiscard]] std::uint64_t tag() const noexcept { return header_->tag; }
  /// The bytes lie in one piece, and start on a multiple of 128.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {reinterpret_cast<const std::byte*>(header_) + header_->distance, header_->bytes};
  }

 private:
  const detail::BufferHeader* header_;
};

/// Consecutive buffers, as a forward range whose elements are views.
template <>
class Records<Buffer> {
 public:
  class Iterator {
   public:
    using iterator_concept = std::forward_iterator_tag;
    using iterator_category = std::input_iterator_tag;
    using value_type = Buffer;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(Records<Message>::Iterator at) noexcept : at_(at) {}

    Buffer operator*() const noexcept { return Buffer(*at_); }
    Iterator& operator++() noexcept {
      ++at_;
      return *this;
    }
    Iterator operator++(int) noexcept { return Iterator(at_++); }
    bool operator==(const Iterator&) const noexcept = default;

   private:
    Records<Message>::Iterator at_;
  };

  Records() = default;
  explicit Records(const detail::RawRecords& raw) noexcept : messages_(raw) {}

  [[nodiscard]] std::size_t size() const noexcept { return messages_.size(); }
  [[nodiscard]] bool empty() const noexcept { return messages_.empty(); }
  [[nodiscard]] Iterator begin() const noexcept { return Iterator(messages_.begin()); }
  [[nodiscard]] Iterator end() const noexcept { return Iterator(messages_.end()); }
  /// The number of the first buffer. A tap counts from 0, and gives no number to one that it drops.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return messages_.sequence(); }

 private:
  Records<Message> messages_;
};

}  // namespace hoststream
