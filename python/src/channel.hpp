#pragma once

#include "receiving.hpp"

namespace hoststream::python {

/// Under this key, a channel keeps the set of its listeners.
inline constexpr const char* listeners_key = "listeners";

class Channel final : public Receiving {
 public:
  /// `dtype` is `bytes` for messages. The binding has set the options that only channels have.
  Channel(nb::handle self, nb::handle dtype, Options options, nb::handle backend, nb::handle device,
          nb::handle stall_timeout, nb::handle on_stall);

  /// The listeners refer to what it keeps, so they would otherwise wait for the cycle collector.
  ~Channel() override {
    if (kept().contains(listeners_key)) nb::del(kept()[listeners_key]);
  }

  /// Is None for messages.
  [[nodiscard]] const nb::object& dtype() const { return dtype_; }
  void subscribe(const OnBatch& callback, nb::handle copy, nb::handle concurrent,
                 const OnEnd& on_end);
  /// Calls `function` with a batch, on behalf of this or of a listener.
  void deliver(Holder& holder, nb::handle function, const detail::RawRecords& records, bool copy);
  PyWriteResult push(const Any& records, const Int& partition, const Float& timeout);

  [[nodiscard]] std::span<const std::byte> bytes_of(
      const detail::RawRecords& records) const override;
  nb::object batch(const detail::RawRecords& records, Memory memory) override;

 private:
  nb::object dtype_;
  detail::RecordFormat format_;
};

/// Throws unless `given` is a Channel.
Channel& channel_of(nb::handle given, const char* allowed = "a Channel");

}  // namespace hoststream::python
