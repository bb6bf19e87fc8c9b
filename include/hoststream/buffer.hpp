#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/wire/buffer_header.hpp>
#include <hoststream/records.hpp>
#include <hoststream/summary.hpp>
#include <span>
#include <stdexcept>

namespace hoststream {

/// A view of the bytes of one `Tap::send`, with its tag. It is valid during the callback, or while
/// its Lease is held.
class Buffer {
 public:
  /// Only the library calls this. `carrier` is the message that stands for the buffer in the tap's
  /// ring.
  explicit Buffer(Message carrier) noexcept
      : header_(reinterpret_cast<const detail::BufferHeader*>(carrier.data() -
                                                              sizeof(detail::MessageUnit))) {}

  /// Returns the tag that was given to `Tap::send`.
  [[nodiscard]] std::uint64_t tag() const noexcept { return header_->tag; }
  /// Returns the buffer's bytes. They are contiguous, and start at a multiple of 128 bytes.
  [[nodiscard]] std::span<const std::byte> bytes() const noexcept {
    return {reinterpret_cast<const std::byte*>(header_) + header_->distance,
            header_->bytes - parts() * sizeof(detail::Place)};
  }

  /// Returns the number of buffers that were sent together, or of arrays that were summarized. It
  /// is 0 for a buffer that was sent alone.
  [[nodiscard]] std::size_t parts() const noexcept { return header_->parts; }
  /// Returns the bytes of one of the buffers that were sent together. They start at a multiple of
  /// 16 bytes. Throws std::out_of_range unless `index` is less than `parts()`.
  [[nodiscard]] std::span<const std::byte> part(std::size_t index) const {
    if (index >= parts()) throw std::out_of_range("hoststream: the buffer has no such part");
    const auto all = bytes();
    const auto place = reinterpret_cast<const detail::Place*>(all.data() + all.size())[index];
    return all.subspan(place.offset, place.bytes);
  }
  /// Returns the figures of one of the arrays that `Tap::summarize` was given. Throws
  /// std::out_of_range if there is no such part, or it has not the size of a Summary.
  [[nodiscard]] Summary summary(std::size_t index = 0) const {
    const auto found = part(index);
    if (found.size() != sizeof(Summary))
      throw std::out_of_range("hoststream: that part of the buffer is no summary");
    return *reinterpret_cast<const Summary*>(found.data());
  }

 private:
  const detail::BufferHeader* header_;
};

/// Consecutive buffers of a Tap, as a forward range whose elements are Buffer views.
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
  /// Returns the number of the first buffer. A tap counts from 0, and gives no number to a buffer
  /// that it drops.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return messages_.sequence(); }

 private:
  Records<Message> messages_;
};

}  // namespace hoststream
