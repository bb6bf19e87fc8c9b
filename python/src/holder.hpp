#pragma once

#include <hoststream/error.hpp>

#include "values.hpp"

namespace hoststream::python {

/// A Python object that library threads call back into. What they use is kept where the collector
/// sees it, so the runtime holds no reference, and a callback that refers to its channel is no
/// leak.
class Holder : public detail::Interface {
 public:
  explicit Holder(nb::handle self) : self_(self) {}

  [[nodiscard]] const nb::dict& kept() const { return kept_; }
  /// The handle is valid for as long as this is.
  nb::handle keep(nb::handle object) {
    kept_[nb::int_(reinterpret_cast<std::uintptr_t>(object.ptr()))] = object;
    return object;
  }
  nb::handle keep_callback(const char* name, nb::handle function) {
    call(imported<"hoststream._callbacks", "require_callable">(), name, function);
    return keep(function);
  }

  /// Runs `code` with the GIL, on any thread. An exception of Python's becomes a CallbackFailure.
  template <class Code>
  void call_back(Code code) {
    const Gil gil;
    if (!gil) throw Error(detail::message("a callback could not run, since Python is exiting"));
    const nb::object alive = nb::borrow(self_);
    try {
      code();
    } catch (const nb::python_error& error) {
      const nb::object text = call(imported<"hoststream._callbacks", "described">(), error.value());
      throw CallbackFailure(nb::cast<std::string>(text), keep_failure(error.value()));
    }
  }

  /// Each bound class needs these, since nanobind does not pass them on from its base.
  static nb::type_slots slots() {
    const auto traverse = [](PyObject* self, visitproc visit, void* arg) {
      Py_VISIT(Py_TYPE(self));
      if (nb::inst_ready(self)) Py_VISIT(nb::inst_ptr<Holder>(self)->kept().ptr());
      return 0;
    };
    const auto finalize = [](PyObject* self) {
      if (nb::inst_ready(self)) nb::inst_ptr<Holder>(self)->finalize();
    };
    static const PyType_Slot all[] = {{Py_tp_traverse, reinterpret_cast<void*>(+traverse)},
                                      {Py_tp_finalize, reinterpret_cast<void*>(+finalize)},
                                      {0, nullptr}};
    return {all};
  }

 protected:
  virtual nb::handle keep_failure(nb::handle exception) { return keep(exception); }
  /// The object has become garbage. It may make itself reachable again for a while.
  virtual void finalize() {}

  const nb::handle self_;

 private:
  nb::dict kept_;
};

/// Makes a Holder that Python cannot construct.
template <class Bound, class... Arguments>
nb::object make(Arguments&&... arguments) {
  nb::object made = nb::inst_alloc(nb::type<Bound>());
  new (nb::inst_ptr<Bound>(made)) Bound(made, std::forward<Arguments>(arguments)...);
  nb::inst_mark_ready(made);
  return made;
}

/// Binds a class whose objects cannot be copied or pickled.
template <class Bound, class... Extras>
nb::class_<Bound> bind_unique(nb::module_& module, const char* name, const Extras&... extras) {
  return nb::class_<Bound>(module, name, nb::is_weak_referenceable(), extras...)
      .def("__reduce__", [](nb::handle self) -> Any {
        PyErr_Format(PyExc_TypeError, "hoststream: a %U cannot be copied or pickled",
                     self.type().attr("__name__").ptr());
        throw nb::python_error();
      });
}

/// Binds `with`. `leave(object, normally)` ends the block.
template <class Bound, class Enter, class Leave>
void bind_block(nb::class_<Bound>& bound, Enter enter, Leave leave) {
  bound.def(
      "__enter__", [enter](nb::pointer_and_handle<Bound> self) { return enter(*self.p), self.h; },
      nb::sig("def __enter__(self) -> typing_extensions.Self"));
  bound.def("__exit__", [leave](Bound& self, const nb::args& error) {
    std::invoke(leave, self, error.empty() || error[0].is_none());
  });
}

}  // namespace hoststream::python
