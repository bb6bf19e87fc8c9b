// The compiled, untyped sink under Sink<T>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/raw_channel.hpp>
#include <string>

namespace hoststream::detail {

/// Sink<T> documents these members. `caller` is the channel whose callback calls, if any.
class RawSink {
 public:
  RawSink() = default;
  RawSink(const RawSink&) = delete;
  RawSink& operator=(const RawSink&) = delete;
  virtual ~RawSink() = default;

  virtual void write(const void* records, std::size_t count, int partition,
                     const WeakChannel& caller) = 0;
  virtual void flush(const WeakChannel& caller) = 0;
  /// A sink that can fail between calls fails this channel then.
  virtual void report_to(const WeakChannel& /*channel*/) {}
  [[nodiscard]] virtual std::uint64_t stored() const noexcept = 0;
  [[nodiscard]] virtual std::string name() const = 0;
};

}  // namespace hoststream::detail
