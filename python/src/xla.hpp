#pragma once

#include "forms.hpp"
#include "managed/managed.hpp"

namespace hoststream::python {

/// Gives the number by which a custom call of XLA's names one send of a tree to this tap.
std::int64_t add_xla_site(const std::shared_ptr<detail::Managed>& tap, std::uint64_t tag,
                          std::vector<Form> forms);

void bind_xla(nb::module_& module);

}  // namespace hoststream::python
