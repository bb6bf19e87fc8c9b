#include <hoststream/channel.hpp>
#include <hoststream/version.hpp>

#include "classes.hpp"
#include "xla.hpp"

NB_MODULE(_core, module) {
  using namespace hoststream::python;
  nb::set_leak_warnings(false);  // A daemon thread or a stuck callback keeps its objects.
  nb::register_exception_translator(translate_exception);
  module.attr("VERSION") = HOSTSTREAM_VERSION;
  module.attr("LAYOUT_VERSION") = hoststream::detail::layout_version;

  for (const auto bind :
       {bind_memory, bind_scoped, bind_receiving, bind_channel, bind_feed, bind_resident, bind_sink,
        bind_forms, bind_tap, bind_xla, bind_log, bind_arrow_stream}) {
    bind(module);
  }
  module.def(
      "cancel_all", hoststream::detail::Managed::cancel_all,
      "Cancels every channel, feed, tap and log of this process, which lets their kernels leave.");
  module.def("is_writer", hoststream::detail::Managed::is_writer);
  module.def(
      "trim_cache",
      [] {
        const RuntimeCall freeing(RuntimeCall::blocks, /*interruptible=*/false);
        return hoststream::trim_cache() + Memory::trim();
      },
      "Frees the memory that is kept for reuse, and returns its bytes. It waits for all "
      "running kernels.");
  end_first_at_exit();
}
