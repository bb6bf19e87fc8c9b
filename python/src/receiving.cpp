#include "receiving.hpp"

namespace hoststream::python {

using detail::RawLease;
using detail::Received;

RawLease Receiving::take(Seconds timeout, std::size_t join_bytes) {
  RawLease lease =
      wait(0, [&] { return channel().receive(timeout, {.join_bytes = joins_ ? join_bytes : 0}); });
  is_read_ |= lease.is(Received::ended);
  return lease;
}

nb::object Receiving::receive(Seconds timeout) {
  // This copy and the one before it fit in a core's own cache, where the caller then finds them.
  const RawLease lease = take(timeout, 384 << 10);
  if (lease.is(Received::ended)) return nb::none();
  if (lease.is(Received::timed_out)) return nb::bool_(false);
  const auto bytes = bytes_of(lease.records());
  return batch(lease.records(), wait(bytes.size(), [&] { return Memory::copy_of(bytes); }));
}

nb::object Views::next() {
  lease_ = {};
  lease_ = source_.take(timeout_of(timeout_));
  if (lease_.is(Received::timed_out)) time_out("no records came", timeout_);
  return lease_.is(Received::ended) ? nb::none() : source_.view(lease_.records());
}

nb::object Views::next_in_loop() try {
  step();
  nb::object view = next();
  if (view.is_none()) throw nb::stop_iteration();
  return view;
} catch (...) {
  close();  // A traceback can keep this alive long after its loop.
  throw;
}

nb::object Views::next_lease() {
  nb::object view = next();
  if (view.is_none()) return view;
  try {
    return call(imported<"hoststream._results", "Lease">(), view, lease_.records().partition,
                lease_.records().sequence);
  } catch (...) {
    close();  // Ctrl-C has come, and the block will not be left.
    throw;
  }
}

void bind_receiving(nb::module_& module) {
  nb::class_<Views>(module, "_Views", Holder::slots())
      .def("__iter__",
           [](nb::pointer_and_handle<Views> self) { return self.p->step(), nb::borrow(self.h); })
      .def("__next__", &Views::next_in_loop)
      .def("close", &Views::close)
      .def("__enter__", &Views::next_lease)
      .def("__exit__", [](Views& self, const nb::args& /*error*/) { self.close(); });

  nb::class_<Receiving, Delivering>(module, "Receiving", Holder::slots())
      .def(
          "receive",
          [](Receiving& self, const Float& timeout) -> Any {
            nb::object batch = self.receive(timeout_of(timeout));
            if (batch.is(Py_False)) time_out("no records came", timeout);
            return batch;
          },
          "timeout"_a = nb::none(),
          "A batch of your own, or None at the end. Raises TimeoutError, or a failure.")
      .def(
          "_poll",
          [](Receiving& self, const Float& timeout) -> Any {
            return self.receive(timeout_of(timeout));
          },
          "timeout"_a.none(), "Does what `receive` does, but gives False after the timeout.")
      .def_prop_ro("_is_read", &Receiving::is_read)
      .def(
          "views",
          [](nb::pointer_and_handle<Receiving> self)->As<"collections.abc.Iterator[typing.Any]"> {
            return make<Views>(self, nb::none());
          },
          "Read-only views of the ring itself. Each is valid until the loop's next step.")
      .def(
          "fileno", [](Receiving& self) { return self.channel().fd(); },
          "A descriptor that is readable while `receive(0)` would not time out. Do not close it.")
      .def(
          "close",
          [](Receiving& self, const nb::args& streams) {
            const detail::Streams list = streams_of(streams);
            self.wait(RuntimeCall::blocks, [&] { self.managed().close(list); });
          },
          "streams"_a,
          "Declares that no producer follows the work now queued on `streams`, or without any on "
          "the whole device. It does not wait for that work.");
}

}  // namespace hoststream::python
