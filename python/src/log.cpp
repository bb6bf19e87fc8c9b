#include "classes.hpp"
#include "log/reporter.hpp"

namespace hoststream::python {
namespace {

nb::object decoded(std::string_view text) {
  return nb::steal(
      PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "backslashreplace"));
}

nb::object entry_of(const LogEntry& entry) {
  constexpr std::array levels_of_logging{20, 30, 40};
  const auto place = [](const auto& xyz) { return nb::make_tuple(xyz[0], xyz[1], xyz[2]); };
  return call(imported<"hoststream._results", "LogEntry">(),
              levels_of_logging.at(static_cast<int>(entry.level)), decoded(entry.file), entry.line,
              place(entry.block), place(entry.thread),
              Seconds(entry.time.time_since_epoch()).count(), decoded(entry.text));
}

class Log final : public Delivering {
 public:
  Log(nb::handle self, nb::handle to, LogOptions options, nb::handle backend, nb::handle device,
      nb::handle stall_timeout, nb::handle on_stall)
      : Delivering(self) {
    set_common(options, backend, device, stall_timeout, on_stall);
    detail::LogCallback callback;
    if (!to.is_none()) {
      const nb::handle function =
          keep(call(imported<"hoststream._callbacks", "entry_taker">(), to));
      callback = [this, function](const LogEntry& entry) {
        call_back([&] { call(function, entry_of(entry)); });
      };
    }
    start([&] {
      detail::log::LogChannel opened(options, callback);
      reporter_ = opened.reporter;
      return std::move(detail::Access::raw(opened.channel));
    });
  }

  [[nodiscard]] std::uint64_t failed_checks() const { return reporter_->failed_checks(); }
  [[nodiscard]] detail::Core& core() const { return *managed().core(); }

 private:
  std::shared_ptr<detail::log::Reporter> reporter_;
};

}  // namespace

void bind_log(nb::module_& module) {
  using Destination =
      As<"logging.Logger | collections.abc.Callable[[hoststream._results.LogEntry], object]">;
  const auto init = [](nb::pointer_and_handle<Log> self, const Destination& to,
                       const BackendName& backend, const Int& device, const Int& capacity_bytes,
                       nb::handle stop_at_failed_check, const Float& stall_timeout,
                       const OnStall& on_stall) {
    const LogOptions options{
        .capacity_bytes = integer<std::size_t>("capacity_bytes", capacity_bytes),
        .stop_at_failed_check = truth(stop_at_failed_check)};
    new (self.p) Log(self.h, to, options, backend, device, stall_timeout, on_stall);
  };
  const LogOptions usual;
  nb::class_<Log, Delivering>(module, "Log", Holder::slots())
      .def("__init__", init, "to"_a = nb::none(), nb::kw_only(),
           "backend"_a = to_string(usual.backend), "device"_a = nb::none(),
           "capacity_bytes"_a = usual.capacity_bytes,
           "stop_at_failed_check"_a = usual.stop_at_failed_check,
           "stall_timeout"_a = usual.stall_timeout.count(), "on_stall"_a = nb::none())
      .def_prop_ro("_on_gpu", [](Log& self) { return self.core().device().is_gpu(); })
      .def_prop_ro("_has_ended",
                   [](Log& self) { return self.core().lifecycle().reached(detail::Phase::ended); })
      .def("_handle", [](Log& self) { return end_first_at_exit(), self.channel().writer({}); })
      .def("failed_checks", &Log::failed_checks,
           "How often checks have failed, in all that has been delivered so far.");
}

}  // namespace hoststream::python
