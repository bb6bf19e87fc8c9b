// The handlers of XLA's custom calls, which JAX's sends become. They never take the GIL.
#include "xla.hpp"

#include <deque>
#include <shared_mutex>

#include "system/exit.hpp"
#include "system/process.hpp"
#include "system/text.hpp"
#include "tap/launcher.hpp"

#if __has_include(<xla/ffi/api/ffi.h>)
#include <xla/ffi/api/ffi.h>
#endif

namespace hoststream::python {
namespace {

/// An executable holds only a site's number. It may outlive the tap, so sites are never removed.
/// The number is a part of what JAX's caches compare, so a cached executable finds its own site.
struct Site {
  std::weak_ptr<detail::Managed> tap;
  std::uint64_t tag;
  std::vector<Form> forms;
  bool has_told = false;  // The mutex of Sites guards it.
};

struct Sites {
  std::shared_mutex mutex;
  std::deque<Site> all;
};

std::function<bool()> mark_dispatched() {
  const auto with_gil = [](auto code) {
    const Gil gil;
    return gil ? code() : decltype(code()){};
  };
  const auto begin = [] {
    return call(imported<"hoststream._jax_waiting", "await_dispatched">()).release().ptr();
  };
  const std::shared_ptr<PyObject> wait(with_gil(begin), [](PyObject* own) {
    if (const Gil gil{}) Py_DecRef(own);
  });
  return [=] {
    const auto goes_on = [&] {
      return truth(call(imported<"builtins", "next">(), nb::handle(wait.get())));
    };
    return !wait || !with_gil(goes_on);
  };
}

#if __has_include(<xla/ffi/api/ffi.h>)

namespace ffi = xla::ffi;

Site* find_site(std::int64_t number) {
  auto& sites = detail::per_process<Sites>();
  const std::shared_lock lock(sites.mutex);
  return number >= 0 && number < std::ssize(sites.all) ? &sites.all[number] : nullptr;
}

/// One line for each tap says enough.
void tell_of_late_send(Site& site) {
  auto& sites = detail::per_process<Sites>();
  std::unique_lock lock(sites.mutex);
  if (site.has_told) return;
  for (Site& other : sites.all)
    other.has_told |= !other.tap.owner_before(site.tap) && !site.tap.owner_before(other.tap);
  lock.unlock();
  detail::say(detail::message(
      "a jitted function has sent to a tap that had ended, so that is lost. A function keeps the "
      "tap with which it was traced; pass the tap as an argument if it changes."));
}

/// XLA may run a loop on the thread that has called it. If that is the main one, a send that would
/// wait for that very thread to receive is refused, as an eager one is.
struct WithinXla final : detail::Caller {
  WithinXla() : Caller(is_main_thread()) {}
  void before_wait() noexcept override {}
  void check() override {}
};

/// Returns false if it has launched nothing, since the tap is over.
bool send(Site& site, detail::Stream stream, const ffi::RemainingArgs& arguments) {
  const auto tap = site.tap.lock();
  const auto is_over = [&] {
    const detail::Lifecycle& lifecycle = tap->core()->lifecycle();
    return lifecycle.reached(detail::Phase::closed) || lifecycle.cancelled();
  };
  if (tap && !is_over()) {
    std::vector<detail::ArrayLeaf> leaves;
    leaves.reserve(site.forms.size());
    for (const Form& form : site.forms) {
      const void* const data = arguments.get<ffi::AnyBuffer>(leaves.size()).value().untyped_data();
      leaves.push_back({{data, form.element_bytes, form.shape}, form.summarized});
    }
    try {
      const WithinXla calling;
      return send_leaves(tap->channel(), stream, leaves, site.tag) != detail::Sent::never;
    } catch (...) {
      if (!is_over()) throw;  // A failure of the tap is not one of the computation.
    }
  }
  const Stats stats = tap ? tap->channel().stats() : Stats{};
  if (!stats.cancelled && !stats.failed) tell_of_late_send(site);
  return false;
}

ffi::Error send_on(detail::Stream stream, ffi::RemainingArgs arguments,
                   ffi::RemainingRets /*token*/, std::int64_t number) {
  Site* const site = find_site(number);
  if (site == nullptr || arguments.size() < site->forms.size())
    return ffi::Error::InvalidArgument(detail::message("a send was compiled in another process"));
  try {
    const bool launched = send(*site, detail::resolved<false>(stream), arguments);
    // XLA fails a command buffer in which a call launches nothing. Only a GPU has a stream.
    if (!launched && stream != nullptr) detail::tap::launch_nothing(stream);
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal(error.what());
  }
}

ffi::Error send_on_cpu(ffi::RemainingArgs arguments, ffi::RemainingRets token,
                       std::int64_t number) {
  return send_on(nullptr, arguments, token, number);
}

XLA_FFI_DEFINE_HANDLER(for_cpu, send_on_cpu,
                       ffi::Ffi::Bind().RemainingArgs().RemainingRets().Attr<std::int64_t>("site"));
// All that a send needs is in its kernel's argument, so XLA may capture it in a command buffer.
XLA_FFI_DEFINE_HANDLER(for_cuda, send_on,
                       ffi::Ffi::Bind()
                           .Ctx<ffi::PlatformStream<detail::Stream>>()
                           .RemainingArgs()
                           .RemainingRets()
                           .Attr<std::int64_t>("site"),
                       {ffi::Traits::kCmdBufferCompatible});

#endif

}  // namespace

std::int64_t add_xla_site(const std::shared_ptr<detail::Managed>& tap, std::uint64_t tag,
                          std::vector<Form> forms) {
  tap->dispatched().follow(mark_dispatched);
  auto& sites = detail::per_process<Sites>();
  const std::scoped_lock lock(sites.mutex);
  sites.all.push_back({tap, tag, std::move(forms)});
  return std::ssize(sites.all) - 1;
}

void bind_xla(nb::module_& module) {
  module.def(
      "follow_call",
      [](nb::handle follow, nb::handle children) -> nb::object {
        try {
          call(follow);
        } catch (const nb::python_error&) {
          call(follow);
          throw;
        }
        return children[0];
      },
      "Calls `follow`, and gives the first child. A Ctrl-C from during JAX's dispatch is raised in "
      "the first Python code to run, so after an error it calls `follow` again.");
  module.def(
      "xla_handlers", []()->As<"dict[str, typing.Any]"> {
        nb::dict handlers;
#if __has_include(<xla/ffi/api/ffi.h>)
        handlers["cpu"] = nb::capsule(reinterpret_cast<void*>(for_cpu));
        handlers["CUDA"] = nb::capsule(reinterpret_cast<void*>(for_cuda));
#endif
        return handlers;
      },
      "By platform. There are none in a build without jaxlib's headers.");
}

}  // namespace hoststream::python
