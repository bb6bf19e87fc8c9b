// Each of these adds one class to the module.
#pragma once

#include "channel.hpp"

namespace hoststream::python {

void bind_arrow_stream(nb::module_& module);
void bind_channel(nb::module_& module);
void bind_listener(nb::module_& module, nb::class_<Channel, Receiving>& channel);
void bind_feed(nb::module_& module);
void bind_resident(nb::module_& module);
void bind_sink(nb::module_& module);
void bind_tap(nb::module_& module);
void bind_log(nb::module_& module);

}  // namespace hoststream::python
