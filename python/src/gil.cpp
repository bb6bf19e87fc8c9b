#include "gil.hpp"

#include <unistd.h>

#include "managed/managed.hpp"

namespace hoststream::python {
namespace {

std::atomic<bool> interpreter_is_going{false};
unsigned long main_thread = 0;

/// The threads between their look at that flag and their hold on the GIL.
std::atomic<int>& entering() { return detail::per_process<std::atomic<int>>(); }

/// A thread state for a library thread's whole life. Making one takes longer than a callback.
struct LastingState : detail::Immovable {
  LastingState() { PyGILState_Ensure(); }
  ~LastingState() {
    if (const Gil gil{}) PyGILState_Release(PyGILState_LOCKED);
  }
};

/// `atexit` drops its handlers' arguments once all have run, which is the last moment for
/// callbacks. The child of a fork may also drop them long before its end.
void after_all_handlers(void* /*unused*/) noexcept {
  if (!detail::process_is_ending()) return;
  in_runtime(RuntimeCall::blocks, detail::Managed::end_all, /*interruptible=*/false);
  interpreter_is_going = true;
  const RuntimeCall waiting(RuntimeCall::blocks, /*interruptible=*/false);
  for (detail::Waiter waiter; entering() != 0;) waiter.pause();
}

}  // namespace

bool is_main_thread() { return PyThread_get_thread_ident() == main_thread; }

void park() {
  while (true) pause();
}

Gil::Gil() {
  const detail::Counted counted(entering());
  held_ = !interpreter_is_going && Py_IsInitialized() != 0;
  if (held_) before_ = or_park(PyGILState_Ensure);
  if (held_ && detail::on_library_thread()) {
    thread_local const LastingState state;
  }
}

Gil::~Gil() {
  if (held_) or_park([&] { PyGILState_Release(before_); });
}

RuntimeCall::RuntimeCall(std::size_t bytes, bool interruptible)
    : Caller(interruptible && is_main_thread()) {
  if (bytes > 64 << 10) before_wait();
}

void RuntimeCall::before_wait() noexcept {
  if (away_ == nullptr) away_ = PyEval_SaveThread();
}

void RuntimeCall::take_gil() noexcept {
  if (away_ != nullptr) or_park([&] { PyEval_RestoreThread(std::exchange(away_, nullptr)); });
}

void RuntimeCall::check() {
  take_gil();
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

void end_all() { in_runtime(RuntimeCall::blocks, detail::Managed::end_all); }

void end_first_at_exit() {
  static std::pair<Py_ssize_t, unsigned> seen{0, ~0U};
  static nb::handle handler;
  const std::pair now(PyDict_Size(PyImport_GetModuleDict()), detail::fork_depth());
  if (now == seen) return;
  const nb::object atexit = nb::module_::import_("atexit");
  if (now.second != seen.second) {
    main_thread = nb::cast<unsigned long>(
        call(nb::module_::import_("threading").attr("main_thread")).attr("ident"));
    handler = nb::cpp_function(end_all).release();
    atexit.attr("register")(nb::cpp_function([](nb::handle /*last*/) { end_all(); }),
                            nb::capsule(&seen, after_all_handlers));
  }
  atexit.attr("unregister")(handler);
  atexit.attr("register")(handler);
  seen = now;
}

}  // namespace hoststream::python
