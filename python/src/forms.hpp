// What a tap's arrays look like, on their way in and out.
//
// A label is a name with either a dtype and a shape, or a tree's structure and the dtype, shape and
// treatment of each leaf. A treatment is "array", "value" or "summary". If a tree's name depends on
// what is sent, the label has in its place a function from the tree to a name and a tree.
#pragma once

#include <hoststream/buffer.hpp>
#include <hoststream/detail/host/raw_tap.hpp>

#include "memory.hpp"

namespace hoststream::python {

struct Form {
  /// Throws a TypeError for a dtype that cannot be summarized.
  static std::vector<Form> all_of(const nb::tuple& label);

  /// `strides` are in bytes, or None for row-major order. The result refers to `steps`.
  detail::ArrayLeaf at(std::uintptr_t address, nb::handle strides,
                       std::vector<std::ptrdiff_t>& steps) const;

  std::size_t element_bytes;
  std::vector<std::size_t> shape{};
  std::optional<ElementType> summarized{};
  bool is_value = false;
};

/// The name, and the array or tree, that a buffer stands for. `memory` has its bytes, or a copy.
nb::tuple item_of(const nb::tuple& label, const Buffer& buffer, Memory memory);

void bind_forms(nb::module_& module);

}  // namespace hoststream::python
