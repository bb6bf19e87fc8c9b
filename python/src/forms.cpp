#include "forms.hpp"

namespace hoststream::python {
namespace {

bool is_of_tree(const nb::tuple& label) { return nb::isinstance<nb::tuple>(label[1]); }
bool is_treated_as(nb::handle leaf, const char* treatment) {
  return nb::cast<std::string_view>(leaf[2]) == treatment;
}

ElementType element_type(nb::handle dtype) {
  // In the order of ElementType. A dtype in another byte order is not printed as its name.
  static constexpr std::string_view names[] = {
      "int8",          "int16",           "int32",       "int64",           "uint8",
      "uint16",        "uint32",          "uint64",      "float64",         "float32",
      "float16",       "bfloat16",        "float8_e3m4", "float8_e4m3",     "float8_e4m3b11fnuz",
      "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu",
      "bool"};
  const auto* const found = std::ranges::find(names, nb::str(dtype).c_str());
  if (found == std::end(names))
    refuse(
        "the dtype to summarize", dtype,
        "float64, float32, float16, bfloat16, a signed float8, float8_e8m0fnu, an integer or bool");
  return static_cast<ElementType>(found - names);
}

Form form_of(nb::handle dtype, nb::handle shape) {
  Form form{nb::cast<std::size_t>(dtype.attr("itemsize"))};
  for (const nb::handle length : shape)
    form.shape.push_back(integer<std::size_t>("a length", length));
  return form;
}

}  // namespace

std::vector<Form> Form::all_of(const nb::tuple& label) {
  if (!is_of_tree(label)) return {form_of(label[1], label[2])};
  std::vector<Form> forms;
  for (const nb::handle leaf : label[2]) {
    Form& form = forms.emplace_back(form_of(leaf[0], leaf[1]));
    form.is_value = is_treated_as(leaf, "value");
    if (is_treated_as(leaf, "summary")) form.summarized = element_type(leaf[0]);
  }
  return forms;
}

detail::ArrayLeaf Form::at(std::uintptr_t address, nb::handle strides,
                           std::vector<std::ptrdiff_t>& steps) const {
  if (!strides.is_none()) {
    for (const nb::handle stride : strides) steps.push_back(nb::cast<std::ptrdiff_t>(stride));
    if (steps.size() != shape.size())
      refuse("strides", strides, "one for each axis", PyExc_ValueError);
  }
  const auto* const data = reinterpret_cast<const void*>(address);  // NOLINT: it is an address
  return {{data, element_bytes, shape, steps}, summarized, is_value};
}

nb::tuple item_of(const nb::tuple& label, const Buffer& buffer, Memory memory) {
  if (!is_of_tree(label))
    return nb::make_tuple(label[0], std::move(memory).array(label[2], label[1]));
  nb::list leaves;
  for (const nb::handle leaf : label[2]) {
    const std::size_t index = leaves.size();
    if (is_treated_as(leaf, "summary")) {
      const auto [count, nans, infinities, min, max, mean, rms] = buffer.summary(index);
      leaves.append(call(imported<"hoststream._results", "Summary">(), count, nans, infinities, min,
                         max, mean, rms));
      continue;
    }
    Memory own = memory;
    const auto part = buffer.part(index);
    own.bytes = memory.bytes.subspan(part.data() - buffer.bytes().data(), part.size());
    leaves.append(std::move(own).array(leaf[1], leaf[0]));
  }
  const nb::object tree = call(imported<"hoststream._trees", "build">(), label[1], leaves);
  if (nb::isinstance<nb::str>(label[0])) return nb::make_tuple(label[0], tree);
  return nb::tuple(call(label[0], tree));
}

void bind_forms(nb::module_& module) {
  module.def("require_summarizable", [](nb::handle dtype) { element_type(dtype); });
}

}  // namespace hoststream::python
