#pragma once

#include <hoststream/detail/host/raw_sink.hpp>
#include <memory>
#include <stdexcept>
#include <utility>

#include "sinks/padding.hpp"
#include "system/arguments.hpp"
#include "system/process.hpp"
#include "system/text.hpp"

namespace hoststream::detail {

/// Refuses what no sink takes: a partition out of range, and use in the child of a fork. It also
/// zeroes the padding.
class GuardedSink final : public RawSink {
 public:
  GuardedSink(std::shared_ptr<RawSink> sink, const Field& record)
      : sink_(std::move(sink)), record_bytes_(record.bytes), padding_(record) {}
  ~GuardedSink() override {
    if (forks_ != fork_depth()) forget(sink_);
  }

  void write(const void* records, std::size_t count, int partition,
             const WeakChannel& caller) override {
    validated_partition(partition, max_partitions);
    if (!padding_.exists() || count == 0) return usable().write(records, count, partition, caller);
    const std::size_t most = std::max<std::size_t>(1, (16 << 20) / record_bytes_);
    for (std::size_t done = 0; done < count; done += most) {
      const std::size_t some = std::min(most, count - done);
      const auto* from = static_cast<const unsigned char*>(records) + done * record_bytes_;
      usable().write(padding_.zeroed(from, some * record_bytes_).get(), some, partition, caller);
    }
  }
  void flush(const WeakChannel& caller) override { usable().flush(caller); }
  void report_to(const WeakChannel& channel) override { usable().report_to(channel); }
  [[nodiscard]] std::uint64_t stored() const noexcept override { return sink_->stored(); }
  [[nodiscard]] std::string name() const override { return sink_->name(); }

 private:
  RawSink& usable() {
    if (forks_ == fork_depth()) return *sink_;
    throw std::logic_error(message("a sink cannot be used in the child of a fork"));
  }

  unsigned forks_ = fork_depth();
  std::shared_ptr<RawSink> sink_;
  std::size_t record_bytes_;
  Padding padding_;
};

}  // namespace hoststream::detail
