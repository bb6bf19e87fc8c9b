// A record's fields as NumPy's `descr`: a scalar's code, or a list of (name, descr[, shape]) in
// which padding has an empty name.
#pragma once

#include <algorithm>
#include <hoststream/detail/host/field.hpp>
#include <iomanip>
#include <stdexcept>
#include <string>

#include "system/text.hpp"

namespace hoststream::detail {

struct Notation {
  const char* quote;
  const char* open;
  const char* close;
  const char* close_shape;
};
inline constexpr Notation python_notation{"'", "(", ")", ",)"};
inline constexpr Notation json_notation{"\"", "[", "]", "]"};

/// Of one element, if `field` is an array.
inline std::string element_descr(const Field& field, const Notation& notation) {
  const auto quoted = [&](const std::string& text) {
    if (std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c > '~'; })) {
      throw std::invalid_argument(
          message("the name of the field ", text, " is not ASCII, or not printable"));
    }
    std::ostringstream escaped;
    escaped << std::quoted(text, *notation.quote);
    return escaped.str();
  };
  if (!field.scalar.empty()) return quoted(field.scalar);

  std::string list;
  std::size_t end = 0;
  const auto add = [&](const std::string& name, const std::string& rest) {
    list +=
        (list.empty() ? "" : ", ") + (notation.open + quoted(name)) + ", " + rest + notation.close;
  };
  const auto pad_to = [&](std::size_t offset) {
    if (offset > end) add("", quoted("|V" + std::to_string(offset - end)));
  };
  Fields members = field.members;
  std::ranges::sort(members, {}, &Field::offset);
  for (const Field& member : members) {
    pad_to(member.offset);
    std::string rest = element_descr(member, notation);
    for (std::size_t axis = 0; axis < member.shape.size(); ++axis) {
      rest += std::string(", ") + (axis == 0 ? notation.open : "");
      rest += std::to_string(member.shape[axis]);
    }
    add(member.name, member.shape.empty() ? rest : rest + notation.close_shape);
    end = member.offset + member.bytes;
  }
  std::size_t element_bytes = field.bytes;
  for (const std::size_t extent : field.shape) element_bytes /= extent;
  pad_to(element_bytes);
  return "[" + list + "]";
}

/// A descr has no shape of its own, so a record that is an array becomes a field, `values`.
inline std::string descr(Field record, const Notation& notation) {
  if (record.shape.empty()) return element_descr(record, notation);
  record.name = "values";
  return element_descr({.name = "", .bytes = record.bytes, .members = {record}}, notation);
}

}  // namespace hoststream::detail
