#include <hoststream/nats.hpp>
#include <hoststream/npy.hpp>

#include "classes.hpp"
#include "managed/aside.hpp"
#include "system/description.hpp"

namespace hoststream::python {
namespace {

using Raw = std::shared_ptr<detail::RawSink>;

// NOLINTNEXTLINE(misc-no-recursion): a dtype cannot contain itself
detail::Field field_of(nb::handle dtype, const std::string& name = "", std::size_t offset = 0) {
  detail::Field field{name, offset, nb::cast<std::size_t>(dtype.attr("itemsize"))};
  const nb::object parts = call(imported<"hoststream._records", "element_and_shape">(), dtype);
  const nb::object element = parts[0];
  for (const nb::handle extent : parts[1]) field.shape.push_back(nb::cast<std::size_t>(extent));
  if (element.attr("names").is_none()) {
    field.scalar = nb::cast<std::string>(element.attr("str"));
    return field;
  }
  for (const nb::handle member : element.attr("names")) {
    const nb::object found = element.attr("fields")[member];
    field.members.push_back(
        field_of(found[0], nb::cast<std::string>(member), nb::cast<std::size_t>(found[1])));
  }
  return field;
}

class Sink : detail::Immovable {
 public:
  /// Opening and closing a `remote` sink may take seconds, so another thread does that.
  Sink(nb::handle dtype, bool remote, std::function<Raw(const detail::Field&)> open)
      : dtype_(record_dtype(dtype)), remote_(remote) {
    expect_exit();
    const detail::Field record = detail::checked_record(field_of(dtype_));
    record_bytes_ = record.bytes;
    const auto made = std::make_shared<Raw>();
    const auto work = [made, record, open = std::move(open)] { *made = open(record); };
    const RuntimeCall opening(RuntimeCall::blocks);
    remote ? detail::await_aside(detail::run_aside(work)) : work();
    raw_ = *made;
  }
  ~Sink() { drop(/*waits=*/false); }

  void attach(const As<"Channel">& given) const {
    Channel& channel = channel_of(given);
    if (channel.dtype().is_none() || !channel.dtype().equal(dtype_)) {
      const nb::object carried = channel.dtype().is_none() ? nb::str("messages") : channel.dtype();
      PyErr_Format(PyExc_TypeError, "hoststream: the sink takes %S, and the channel has %S",
                   dtype_.ptr(), carried.ptr());
      throw nb::python_error();
    }
    attach_sink(raw(), channel.channel());
  }

  void write(const Any& records, const Int& partition) const {
    const int index = integer("partition", partition);
    const Exported array = Exported::records(records, dtype_);
    use([&](auto& sink) { sink.write(array.data(), array.size() / record_bytes_, index, {}); });
  }
  void flush() const {
    use([](auto& sink) { sink.flush({}); });
  }

  void leave_block(bool normally) {
    try {
      if (normally && raw_) flush();
    } catch (...) {
      drop(/*waits=*/false);
      throw;
    }
    drop(/*waits=*/true);
  }

  [[nodiscard]] const Raw& raw() const {
    if (!raw_) throw std::logic_error(detail::message("this sink has been closed"));
    return raw_;
  }

 private:
  template <class Call>
  void use(Call call) const {
    Raw kept = raw();  // Another thread may close the sink meanwhile.
    const RuntimeCall waiting(RuntimeCall::blocks);
    call(*Raw(std::move(kept)));
  }

  void drop(bool waits) {
    Raw last = std::move(raw_);
    if (!last || !remote_) return;
    const RuntimeCall closing(0, waits);
    auto done = detail::run_aside([last = std::move(last)] {});
    if (waits) detail::await_aside(std::move(done));
  }

  nb::object dtype_;
  bool remote_;
  std::size_t record_bytes_ = 0;
  Raw raw_;
};

}  // namespace

void bind_sink(nb::module_& module) {
  auto bound = bind_unique<Sink>(
      module, "Sink", "Stores records of one dtype. `npy_sink` and `nats_sink` make one.");
  bind_block(bound, [](Sink& /*self*/) {}, &Sink::leave_block);
  bound
      .def("attach", &Sink::attach, "channel"_a,
           "Subscribes to a channel, before its first `writer()`. The channel keeps the sink open "
           "until its own end, and its `finish` returns only once all is stored.")
      .def("write", &Sink::write, "records"_a.none(), "partition"_a = 0,
           "Takes one record or many, and waits for room. Call `flush` after the last.")
      .def("flush", &Sink::flush,
           "Returns once all that the sink has taken is on the disk, or acknowledged.")
      .def(
          "stored", [](Sink& self) { return self.raw()->stored(); },
          "The records that the file holds, or that the server has acknowledged.")
      .def(
          "name",
          [](Sink& self) {
            return nb::steal<nb::str>(PyUnicode_DecodeFSDefault(self.raw()->name().c_str()));
          },
          "The path, or the address and the producer id, without credentials.")
      .def(
          "close", [](Sink& self) { self.leave_block(true); },
          "Flushes, and lets go of the file or the connection. It may be repeated.");

  const auto npy = [](const As<"str | os.PathLike[str]">& path, const DtypeLike& dtype,
                      nb::handle overwrite) {
    PyObject* encoded = nullptr;
    if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0)
      throw nb::python_error();
    const std::string name = nb::steal<nb::bytes>(encoded).c_str();
    const NpyOptions options{.overwrite = truth(overwrite)};
    return new Sink(dtype, false,
                    [=](const auto& record) { return detail::open_npy(name, record, options); });
  };
  module.def("npy_sink", npy, "path"_a, "dtype"_a.none(), nb::kw_only(),
             "overwrite"_a = NpyOptions{}.overwrite,
             "Creates a .npy file, which from then on always opens and holds whole records.");

  const auto nats = [](const std::string& url, const DtypeLike& dtype, const std::string& producer,
                       const Int& window_bytes, const Float& timeout) {
    const NatsOptions options{producer, integer<std::size_t>("window_bytes", window_bytes),
                              seconds("timeout", timeout)};
    return new Sink(dtype, true,
                    [=](const auto& record) { return detail::open_nats(url, record, options); });
  };
  const NatsOptions usual;
  module.def("nats_sink", nats, "url"_a, "dtype"_a.none(), nb::kw_only(),
             "producer"_a = usual.producer, "window_bytes"_a = usual.window_bytes,
             "timeout"_a = usual.timeout.count(),
             "Connects to `nats://host:port/subject`, and publishes partition p to `subject.p`.");
}

}  // namespace hoststream::python
