// The compiled, untyped sink under Sink<T>.
#pragma once

#include <cstddef>
#include <cstdint>
#include <hoststream/detail/host/raw_channel.hpp>
#include <memory>
#include <string>
#include <utility>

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

/// A sink has its own lock, so partitions call it side by side, and no other subscriber waits for
/// it.
inline void attach_sink(const std::shared_ptr<RawSink>& sink, RawChannel& channel) {
  const WeakChannel weak = channel.weak();
  const auto held = std::make_shared<std::shared_ptr<RawSink>>(sink);
  channel.subscribe(
      [held, weak](const RawRecords& records, const Interrupt&, std::size_t& done) {
        (*held)->write(records.data, records.count, records.partition, weak);
        done = records.count;
      },
      {.concurrent = true,
       .on_end = [held, weak](const Stats&) { std::exchange(*held, nullptr)->flush(weak); }});
  sink->report_to(weak);
}

}  // namespace hoststream::detail
