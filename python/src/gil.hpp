// Who holds the GIL, and what becomes of threads that want it while the interpreter exits.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include "system/caller.hpp"

namespace hoststream::python {

namespace nb = nanobind;
using namespace nb::literals;

[[noreturn]] void park();
/// Needs no GIL.
bool is_main_thread();

/// An exiting Python ends, with pthread_exit, any thread that asks for the GIL. Unwinding would run
/// destructors without it, so the thread sleeps here until the process is gone.
template <class Code>
auto or_park(Code code) {
  try {
    return code();
  } catch (const abi::__forced_unwind&) {
    park();
  }
}

/// Calls a function that may be written in Python.
template <class... Arguments>
nb::object call(nb::handle function, Arguments&&... arguments) {
  return or_park([&] { return function(std::forward<Arguments>(arguments)...); });
}

/// Holds the GIL on any thread. It is false, and holds nothing, once the interpreter is going.
class Gil : detail::Immovable {
 public:
  Gil();
  ~Gil();
  explicit operator bool() const { return held_; }

 private:
  bool held_ = false;
  PyGILState_STATE before_{};
};

/// A call into the runtime. It keeps the GIL until the runtime has to wait, since a thread that
/// lets go of it may not get it back for 5 ms. On the main thread, signals end the wait.
class RuntimeCall final : public detail::Caller {
 public:
  /// `bytes` are to be copied, and many of them take long enough to be a wait.
  explicit RuntimeCall(std::size_t bytes = 0, bool interruptible = true);
  ~RuntimeCall() override { take_gil(); }

  /// For calls that may block where the runtime cannot see it, as every CUDA call may.
  static constexpr std::size_t blocks = SIZE_MAX;

 private:
  void before_wait() noexcept override;
  void check() override;
  void take_gil() noexcept;

  PyThreadState* away_ = nullptr;
};

template <class Code>
auto in_runtime(std::size_t bytes, Code code, bool interruptible = true) {
  const RuntimeCall calling(bytes, interruptible);
  return code();
}

void end_all();
/// Has the interpreter's exit end all objects, before the handlers of the libraries that are
/// imported by now. CuPy's unloads modules, which waits for the very kernels that ours frees.
void end_first_at_exit();

}  // namespace hoststream::python
