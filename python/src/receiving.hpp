#pragma once

#include "memory.hpp"
#include "scoped.hpp"

namespace hoststream::python {

/// A channel or tap, which hands out what it delivers as batches.
class Receiving : public Delivering {
 public:
  /// Python is slow to call, so a channel `joins` all records that wait into one batch.
  Receiving(nb::handle self, bool joins) : Delivering(self), joins_(joins) {}

  detail::RawLease take(Seconds timeout, std::size_t join_bytes = SIZE_MAX);
  /// A batch of the caller's own, None at the end, or False after the timeout.
  nb::object receive(Seconds timeout);
  nb::object view(const detail::RawRecords& records) {
    return batch(records, {bytes_of(records), managed().core()});
  }
  [[nodiscard]] bool is_read() const { return is_read_; }

  /// Needs no GIL.
  [[nodiscard]] virtual std::span<const std::byte> bytes_of(
      const detail::RawRecords& records) const = 0;
  virtual nb::object batch(const detail::RawRecords& records, Memory memory) = 0;

 private:
  bool joins_;
  bool is_read_ = false;
};

/// Holds one view at a time. It is the iterator of `views` and the block of `lease`.
class Views final : public Holder {
 public:
  Views(nb::handle self, nb::pointer_and_handle<Receiving> source, nb::handle timeout)
      : Holder(self), source_(*source.p), timeout_(keep(timeout)) {
    keep(source.h);
  }

  /// Tells the block's end that the calling thread is in a loop, until `close`.
  void step() { source_.step(loop_); }
  nb::object next_in_loop();
  nb::object next_lease();
  void close() { lease_ = {}, loop_ = {}; }

 private:
  /// None at the end.
  nb::object next();

  Receiving& source_;
  nb::handle timeout_;
  Scoped::Loop loop_;
  detail::RawLease lease_;
};

void bind_receiving(nb::module_& module);

}  // namespace hoststream::python
