#pragma once

#include <hoststream/portable.hpp>

namespace hoststream {

/// A view of some bytes. As a channel's record type, it stands for the bytes themselves:
/// `Channel<Message>` carries messages of any length, and delivers each in one piece.
///
/// It is a contiguous range of char, and converts to std::span<const char>. A delivered message
/// starts on a multiple of 16 bytes, and is valid during the callback, or while its Lease is held.
class Message {
 public:
  using Size = decltype(sizeof 0);
  /// The size of the longest message, in bytes. A ring of less than 128 KiB allows less: see
  /// Writer::max_size.
  static constexpr Size max_size = 65536;

  Message() = default;
  HOSTSTREAM_HOST_DEVICE constexpr Message(const void* data, Size size)
      : data_(data), size_(size) {}

  HOSTSTREAM_HOST_DEVICE const char* data() const { return static_cast<const char*>(data_); }
  HOSTSTREAM_HOST_DEVICE constexpr Size size() const { return size_; }
  HOSTSTREAM_HOST_DEVICE constexpr bool empty() const { return size_ == 0; }
  HOSTSTREAM_HOST_DEVICE const char* begin() const { return data(); }
  HOSTSTREAM_HOST_DEVICE const char* end() const { return data() + size_; }

 private:
  const void* data_ = nullptr;
  Size size_ = 0;
};

namespace detail {

template <class T>
inline constexpr bool is_message = false;
template <>
inline constexpr bool is_message<Message> = true;

/// As a default template argument, `IfMessage<T>` leaves a member out for other records.
template <class T>
struct OnlyMessage;
template <>
struct OnlyMessage<Message> {};
template <class T>
using IfMessage = decltype(OnlyMessage<T>());

/// A ring of messages is a ring of these units. A message takes one unit for its size, and then as
/// many as its bytes need. A message that crosses the ring's end runs on into spare room there,
/// instead of wrapping.
struct alignas(16) MessageUnit {
  unsigned parts[4];
};

HOSTSTREAM_HOST_DEVICE constexpr unsigned units_of_message(Message::Size size) {
  constexpr unsigned unit = sizeof(MessageUnit);
  return 1 + (static_cast<unsigned>(size) + unit - 1) / unit;
}

/// Returns the size of the longest message that a ring of `capacity` units takes.
HOSTSTREAM_HOST_DEVICE constexpr Message::Size longest_message(unsigned capacity) {
  const Message::Size fitting = (capacity - 1) * sizeof(MessageUnit);
  return fitting < Message::max_size ? fitting : Message::max_size;
}

}  // namespace detail
}  // namespace hoststream
