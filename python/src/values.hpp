// Arguments on their way in, with errors that name them, and results on their way out.
#pragma once

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <hoststream/detail/host/streams.hpp>
#include <hoststream/feed_options.hpp>
#include <limits>

#include "gil.hpp"
#include "system/arguments.hpp"

namespace hoststream::python {

template <std::size_t N>
struct Text {
  constexpr Text(const char (&given)[N]) { std::copy_n(given, N, text); }  // NOLINT: for a literal
  char text[N]{};
};

/// Any object, which the type stubs call `Hint`. The binding checks it, since nanobind's own error
/// would not say which argument is wrong.
template <Text Hint>
struct As : nb::object {
  static constexpr auto Name = nb::detail::const_name(Hint.text);
  static bool check_(nb::handle /*any*/) { return true; }  // NOLINT: nanobind's name
  using object::object;
  As(nb::object any) : object(std::move(any)) {}  // NOLINT(google-explicit-constructor)
};
using Any = As<"typing.Any">;
using Int = As<"int">;
using Float = As<"float">;
using DtypeLike = As<"numpy.typing.DTypeLike">;
using Dtype = As<"numpy.dtype[typing.Any]">;
using BackendName = As<"typing.Literal['cuda', 'cpu']">;
using OverflowName = As<"typing.Literal['block', 'drop']">;
using OnBatch = As<"collections.abc.Callable[[typing.Any], object]">;
using OnEnd = As<"collections.abc.Callable[[hoststream._results.Stats], object]">;
using OnStall = As<"collections.abc.Callable[[hoststream._results.Stall], object]">;
using PyStats = As<"hoststream._results.Stats">;
using PyWriteResult = As<"hoststream._results.WriteResult">;

/// A module's member. It is not imported with this module, whose stubs are made without NumPy.
template <Text Module, Text Member>
nb::handle imported() {
  static nb::handle found;  // An import may release the GIL, so it must not initialize a static.
  if (!found) found = nb::getattr(nb::module_::import_(Module.text), Member.text).release();
  return found;
}

[[noreturn]] void refuse(const char* name, nb::handle value, const std::string& allowed,
                         PyObject* kind = PyExc_TypeError);
[[noreturn]] void time_out(const char* what, nb::handle timeout);

/// An integer that is not negative. The runtime checks the narrower ranges.
std::uint64_t integer_up_to(std::uint64_t most, const char* name, nb::handle value);
template <class T = int>
T integer(const char* name, nb::handle value) {
  return static_cast<T>(integer_up_to(std::numeric_limits<T>::max(), name, value));
}
std::optional<int> integer_or_none(const char* name, nb::handle value);
Seconds seconds(const char* name, nb::handle value);
inline Seconds timeout_of(nb::handle value) {
  return value.is_none() ? forever : seconds("timeout", value);
}
inline bool truth(nb::handle value) { return static_cast<bool>(nb::bool_(value)); }

template <class Enum>
Enum choice(const char* name, nb::handle value) {
  std::string allowed;
  for (int known = 0; to_string(static_cast<Enum>(known)) != detail::unknown_name; ++known) {
    const std::string text(to_string(static_cast<Enum>(known)));
    if (nb::str(text.c_str()).equal(value)) return static_cast<Enum>(known);
    allowed += (known == 0 ? "'" : " or '") + text + "'";
  }
  refuse(name, value, allowed, PyExc_ValueError);
}

/// Call it when an object is made, so that each kind of process ends that object.
void expect_exit();

detail::Stream stream_at(std::uintptr_t handle);
detail::Streams streams_of(nb::handle streams);
/// The dtype, if a kernel's bytes can be read as it.
nb::object record_dtype(nb::handle given);

PyStats to_python(const Stats& stats);
PyWriteResult to_python(const WriteResult& result);

/// Stands in the runtime for a callback's exception, which its Holder keeps.
struct CallbackFailure : std::runtime_error {
  CallbackFailure(const std::string& traceback, nb::handle kept)
      : runtime_error(traceback), exception(kept) {}
  nb::handle exception;
};
void translate_exception(const std::exception_ptr& failure, void* unused);

}  // namespace hoststream::python
