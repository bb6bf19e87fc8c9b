// Where records go when they leave the process. npy.hpp and nats.hpp make sinks.
#pragma once

#include <cstdint>
#include <hoststream/channel.hpp>
#include <hoststream/detail/host/raw_sink.hpp>
#include <hoststream/fields.hpp>
#include <memory>
#include <span>
#include <string>
#include <utility>

namespace hoststream {

/// Stores records of type T, which is a number, an array, or a struct with HOSTSTREAM_FIELDS.
///
///     hoststream::npy_sink<Hit>("hits.npy").attach(hits);
///
/// Copies share one sink, which closes with the last of them; a channel holds one until its end.
/// Any thread may call any member. A failure is an Error that says how many records were stored,
/// and every later `write` and `flush` throws it again. In the child of a `fork` they throw
/// std::logic_error.
template <class T>
class Sink {
  static_assert(detail::CheckedRecord<T>::valid);
  static_assert(!detail::is_message<T>, "a sink takes records of one size, not messages");

 public:
  explicit Sink(std::shared_ptr<detail::RawSink> raw) noexcept : raw_(std::move(raw)) {}
  // There is no move, and so no empty sink.
  Sink(const Sink&) = default;
  Sink& operator=(const Sink&) = default;

  /// Subscribes to a channel, before its first `writer()`. The channel's `finish` then returns only
  /// once every delivered record is stored, and a failure of the sink is the channel's.
  void attach(Channel<T>& channel) const {
    detail::attach_sink(raw_, detail::Access::raw(channel));
  }

  /// Takes records from the host, as if from that partition (0 to 63), and waits for room. Call
  /// `flush` after the last, to learn whether they were stored.
  void write(std::span<const T> records, int partition = 0) const {
    raw_->write(records.data(), records.size(), partition, {});
  }

  /// Returns once all that was written or delivered before is on the disk, or acknowledged.
  void flush() const { raw_->flush({}); }

  /// The records that the file holds, or that the server has acknowledged.
  [[nodiscard]] std::uint64_t stored() const noexcept { return raw_->stored(); }

  /// The path, or the address and the producer id. It has no credentials, so it may be logged.
  [[nodiscard]] std::string name() const { return raw_->name(); }

 private:
  std::shared_ptr<detail::RawSink> raw_;
};

}  // namespace hoststream
