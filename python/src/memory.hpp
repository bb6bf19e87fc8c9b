// Bytes on their way between the runtime and NumPy.
#pragma once

#include <memory>
#include <span>

#include "values.hpp"

namespace hoststream::python {

/// Bytes that an array may be made over. Making one needs no GIL.
struct Memory {
  /// A large copy goes into memory that earlier ones have left, since fresh pages would take longer
  /// than the copy itself.
  static Memory copy_of(std::span<const std::byte> bytes);
  static Memory fresh(std::size_t size);
  /// Frees what is kept for that, and returns its bytes.
  static std::size_t trim();

  /// A NumPy array that keeps the memory alive.
  [[nodiscard]] nb::object array(nb::handle shape, nb::handle dtype) &&;

  std::span<const std::byte> bytes;
  std::shared_ptr<void> owner;
  bool writable = false;
};

/// What an object shows through the buffer protocol.
class Exported : detail::Immovable {
 public:
  explicit Exported(nb::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &view_, flags) != 0) throw nb::python_error();
  }
  ~Exported() { PyBuffer_Release(&view_); }

  /// One record or many, side by side. It refuses what does not fit the dtype.
  static Exported records(nb::handle given, nb::handle dtype);

  [[nodiscard]] const void* data() const { return view_.buf; }
  [[nodiscard]] std::size_t size() const { return view_.len; }

 private:
  Py_buffer view_{};
};

void bind_memory(nb::module_& module);

}  // namespace hoststream::python
