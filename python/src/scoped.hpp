#pragma once

#include "holder.hpp"
#include "managed/managed.hpp"

namespace hoststream::python {

/// A channel, tap, log or feed. The package derives a Python class from each, because only such a
/// class runs a finalizer, which may keep the object alive while it winds down.
class Scoped : public Holder {
 public:
  using Holder::Holder;

  [[nodiscard]] detail::Managed& managed() const { return *managed_; }
  [[nodiscard]] const std::shared_ptr<detail::Managed>& shared() const { return managed_; }
  [[nodiscard]] detail::RawChannel& channel() const { return managed_->channel(); }
  /// Counts the `with` blocks that would end the kernel if an exception left them.
  void count_block(int change) { *blocks_ += change; }
  void leave_block(bool normally);
  /// Has the number of the thread that is in a loop over the records, for as long as that lasts.
  using Loop = std::shared_ptr<std::uint64_t>;
  /// The calling thread begins `loop`, or goes on with it.
  void step(Loop& loop);

  /// Does what `in_runtime` does. After Ctrl-C outside a block, it says that the kernel lives on.
  template <class Code>
  auto wait(std::size_t bytes, Code code) {
    try {
      return in_runtime(bytes, code);
    } catch (const nb::python_error& error) {
      explain_interrupt(error);
      throw;
    }
  }

 protected:
  /// Sets the options that all kinds have. None leaves an option as it is.
  template <class Options>
  void set_common(Options& options, nb::handle backend, nb::handle device, nb::handle stall_timeout,
                  nb::handle on_stall) {
    if (!backend.is_none()) options.backend = choice<Backend>("backend", backend);
    options.device = integer_or_none("device", device);
    if (!stall_timeout.is_none()) options.stall_timeout = seconds("stall_timeout", stall_timeout);
    if (!on_stall.is_none()) options.on_stall = adapt_on_stall(on_stall);
  }
  void start(const std::function<detail::Managed::Object()>& make, Scoped* partner = nullptr);
  std::function<void(const Stats&)> adapt_on_end(nb::handle on_end);

 private:
  void finalize() override;
  std::function<void(const Stall&)> adapt_on_stall(nb::handle on_stall);
  void explain_interrupt(const nb::python_error& error) const;
  detail::Managed::Pin pin();

  std::shared_ptr<detail::Managed> managed_;
  std::vector<Loop::weak_type> loops_;
  std::shared_ptr<int> blocks_ = std::make_shared<int>(0);  // A feed shares its channel's.
};

/// A channel, tap or log.
class Delivering : public Scoped {
 public:
  using Scoped::Scoped;

  void drain(const nb::args& streams, const Float& timeout);
  PyStats finish(const nb::args& streams, const Float& timeout);

 private:
  /// Gives what is left of the timeout, or nothing if it has passed.
  std::optional<Seconds> after_dispatched(const char* call, Seconds timeout);
};

void bind_scoped(nb::module_& module);

}  // namespace hoststream::python
