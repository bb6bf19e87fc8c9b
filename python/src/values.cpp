#include "values.hpp"

#include <hoststream/error.hpp>

namespace hoststream::python {
namespace {

/// Messages may quote paths, which need not be UTF-8.
nb::object text_of(const std::exception& error) {
  return nb::steal(PyUnicode_DecodeUTF8(error.what(), std::strlen(error.what()), "replace"));
}

void set_error(nb::handle exception) { PyErr_SetObject(exception.type().ptr(), exception.ptr()); }

}  // namespace

void refuse(const char* name, nb::handle value, const std::string& allowed, PyObject* kind) {
  PyErr_Format(kind, "hoststream: %s is %R; allowed: %s", name, value.ptr(), allowed.c_str());
  throw nb::python_error();
}

void time_out(const char* what, nb::handle timeout) {
  PyErr_Format(PyExc_TimeoutError, "hoststream: %s within %S s", what, timeout.ptr());
  throw nb::python_error();
}

std::uint64_t integer_up_to(std::uint64_t most, const char* name, nb::handle value) {
  if (PyBool_Check(value.ptr()) || PyIndex_Check(value.ptr()) == 0)
    refuse(name, value, "an integer");
  std::uint64_t number = 0;
  if (nb::try_cast(nb::int_(value), number) && number <= most) return number;
  refuse(name, value, "an integer that is neither negative nor that large", PyExc_ValueError);
}

std::optional<int> integer_or_none(const char* name, nb::handle value) {
  return value.is_none() ? std::nullopt : std::optional(integer(name, value));
}

Seconds seconds(const char* name, nb::handle value) {
  double number = 0;
  if (PyBool_Check(value.ptr()) || !nb::try_cast(value, number))
    refuse(name, value, "a number of seconds");
  if (!(number >= 0)) refuse(name, value, "0 s or more", PyExc_ValueError);
  return std::min(Seconds(number), forever);
}

void expect_exit() {
  call(imported<"hoststream._process", "end_with_worker">(), nb::cpp_function(end_all));
  end_first_at_exit();
}

detail::Stream stream_at(std::uintptr_t handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): that is how Python has it
  return detail::resolved<false>(reinterpret_cast<detail::Stream>(handle));
}

detail::Streams streams_of(nb::handle streams) {
  detail::Streams list;
  if (nb::len(streams) == 0) return list;
  for (const nb::handle handle : call(imported<"hoststream._streams", "handles_of">(), streams))
    list.push_back(stream_at(integer<std::uintptr_t>("a stream", handle)));
  return list;
}

nb::object record_dtype(nb::handle given) {
  return call(imported<"hoststream._records", "record_dtype">(), given);
}

PyStats to_python(const Stats& stats) {
  return call(imported<"hoststream._results", "Stats">(), stats.delivered, stats.dropped,
              stats.discarded, stats.exact, stats.fill, stats.cancelled, stats.failed,
              stats.blocked.count(), stats.peak_fill);
}

PyWriteResult to_python(const WriteResult& result) {
  return call(imported<"hoststream._results", "write_result">(), result.count, result.timed_out,
              result.stopped);
}

void translate_exception(const std::exception_ptr& failure, void* /*unused*/) {
  if (!failure) park();  // See or_park.
  try {
    std::rethrow_exception(failure);
  } catch (const CallbackFailure& error) {
    set_error(error.exception);
  } catch (const std::invalid_argument& error) {
    PyErr_SetObject(PyExc_ValueError, text_of(error).ptr());
  } catch (const std::logic_error& error) {
    set_error(call(imported<"hoststream._errors", "UsageError">(), text_of(error)));
  } catch (const Error& error) {
    set_error(call(imported<"hoststream._errors", "Error">(), text_of(error), error.cuda_error()));
  } catch (const std::runtime_error& error) {
    set_error(call(imported<"hoststream._errors", "Error">(), text_of(error)));
  }
}

}  // namespace hoststream::python
