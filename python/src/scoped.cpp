#include "scoped.hpp"

namespace hoststream::python {

void Scoped::start(const std::function<detail::Managed::Object()>& make, Scoped* partner) {
  expect_exit();
  if (partner != nullptr) blocks_ = partner->blocks_, keep(partner->self_);
  const RuntimeCall making(RuntimeCall::blocks, /*interruptible=*/false);
  managed_ = detail::Managed::adopt(make());
}

detail::Managed::Pin Scoped::pin() {
  return {self_.inc_ref().ptr(), [](void* self) {
            if (const Gil gil{}) or_park([&] { Py_DecRef(static_cast<PyObject*>(self)); });
          }};
}

void Scoped::finalize() {
  if (const Gil gil{}; !gil) {  // The interpreter is going, and library threads may still need it.
    if (!managed_->has_ended()) self_.inc_ref();
    return;
  }
  auto kept = pin();
  const RuntimeCall collecting(0, /*interruptible=*/false);
  managed_->collect(std::move(kept));
}

void Scoped::leave_block(bool normally) {
  count_block(-1);
  detail::Ending::Loops others;
  for (const auto& loop : loops_) {
    if (const auto thread = loop.lock(); thread && *thread != detail::this_thread_number())
      others.emplace_back(loop);
  }
  auto kept = pin();
  const RuntimeCall leaving(RuntimeCall::blocks);
  managed_->leave_block(normally, std::move(kept), std::move(others));
}

void Scoped::step(Loop& loop) {
  if (!loop) {
    std::erase_if(loops_, [](const auto& other) { return other.expired(); });
    loops_.push_back(loop = std::make_shared<std::uint64_t>());
  }
  *loop = detail::this_thread_number();
}

void Scoped::explain_interrupt(const nb::python_error& error) const {
  if (!error.matches(PyExc_KeyboardInterrupt) || truth(error.value().attr("args"))) return;
  if (*blocks_ > 0 || managed_->core()->lifecycle().cancelled()) return;
  error.value().attr("args") = nb::make_tuple(
      "hoststream: the wait was interrupted, but the channel or feed lives on, and so does its "
      "kernel. End it with its cancel(), or end all with hoststream.cancel_all().");
}

std::function<void(const Stall&)> Scoped::adapt_on_stall(nb::handle on_stall) {
  return [this, function = keep_callback("on_stall", on_stall)](const Stall& stall) {
    call_back([&] {
      const nb::handle causes = imported<"hoststream._results", "STALL_CAUSES">();
      call(function,
           call(imported<"hoststream._results", "Stall">(), causes[static_cast<int>(stall.cause)],
                stall.partition, stall.duration.count(), stall.message,
                nb::cpp_function([cancel = stall.cancel] { cancel(); })));
    });
  };
}

std::function<void(const Stats&)> Scoped::adapt_on_end(nb::handle on_end) {
  if (on_end.is_none()) return {};
  return [this, function = keep_callback("on_end", on_end)](const Stats& stats) {
    call_back([&] { call(function, to_python(stats)); });
  };
}

std::optional<Seconds> Delivering::after_dispatched(const char* call, Seconds timeout) {
  const detail::Stopwatch waited;
  if (!managed().dispatched().await(channel(), call, timeout)) return std::nullopt;
  return timeout < forever ? std::max(timeout - waited.elapsed(), Seconds(0)) : timeout;
}

void Delivering::drain(const nb::args& streams, const Float& timeout) {
  const Seconds time = timeout_of(timeout);
  const detail::Streams list = streams_of(streams);
  const auto drain = [&] {
    const auto left = after_dispatched("drain", time);
    return left && channel().drain_for(*left, list);
  };
  if (!wait(RuntimeCall::blocks, drain)) time_out("drain was not done", timeout);
}

PyStats Delivering::finish(const nb::args& streams, const Float& timeout) {
  const Seconds time = timeout_of(timeout);
  const detail::Streams list = streams_of(streams);
  const auto stats = wait(RuntimeCall::blocks, [&] {
    const auto left = after_dispatched("finish", time);
    return left ? channel().finish_for(*left, list) : std::nullopt;
  });
  if (!stats) time_out("finish was not done", timeout);
  return to_python(*stats);
}

void bind_scoped(nb::module_& module) {
  auto scoped = bind_unique<Scoped>(module, "Scoped", Holder::slots());
  bind_block(scoped, [](Scoped& self) { self.count_block(1); }, &Scoped::leave_block);
  const auto on_subclass = [](nb::handle subclass) {
    call(imported<"hoststream._process", "keep_finalizer">(), subclass,
         nb::type<Scoped>().attr("__del__"));
  };
  scoped.attr("__init_subclass__") =
      imported<"builtins", "classmethod">()(nb::cpp_function(on_subclass));
  scoped.def(
      "cancel", [](Scoped& self) { self.managed().cancel(); },
      "Ends delivery and reading at once. What is left is counted as discarded.");

  nb::class_<Delivering, Scoped>(module, "Delivering", Holder::slots())
      .def("drain", &Delivering::drain, "streams"_a, "timeout"_a = nb::none(),
           "Waits until all that the work now queued on `streams` sends is handled or counted.")
      .def("finish", &Delivering::finish, "streams"_a, "timeout"_a = nb::none(),
           "Closes, waits for the end, and returns the final counts or raises the failure.")
      .def(
          "stats",
          [](Delivering& self) {
            return to_python(self.wait(0, [&] { return self.channel().stats(); }));
          },
          "The counts so far, also after a failure and after the `with` block.");
}

}  // namespace hoststream::python
