#include "system/description.hpp"

#include <algorithm>
#include <charconv>
#include <hoststream/detail/wire/anchor.hpp>
#include <set>
#include <string_view>

#include "system/arguments.hpp"

namespace hoststream::detail {
namespace {

/// The bytes of a scalar such as "<f4" or "<M8[ns]", or 0 if NumPy has no such type.
std::size_t bytes_of_scalar(std::string_view code) {
  if (code.size() < 3 || (code[0] != '<' && code[0] != '|')) return 0;
  std::size_t size = 0;
  const char* const end = std::from_chars(code.data() + 2, code.data() + code.size(), size).ptr;
  const std::string_view unit(end, code.data() + code.size());
  const auto one_of = [&](std::initializer_list<std::size_t> sizes) {
    return std::ranges::find(sizes, size) != sizes.end() ? size : 0;
  };
  if (code[1] == 'M' || code[1] == 'm') {
    const std::string_view units = "[Y][M][W][D][h][m][s][ms][us][ns][ps][fs][as]";
    const bool known = unit.starts_with('[') && unit.find(']') == unit.size() - 1 &&
                       units.find(unit) != std::string_view::npos;
    return known ? one_of({8}) : 0;
  }
  if (!unit.empty() || size > max_record_bytes) return 0;
  switch (code[1]) {
    case 'b':
      return one_of({1});
    case 'i':
    case 'u':
      return one_of({1, 2, 4, 8});
    case 'f':
      return one_of({2, 4, 8});
    case 'c':
      return one_of({8, 16});
    case 'U':
      return 4 * size;
    case 'S':
    case 'V':
      return size;
    default:
      return 0;
  }
}

// NOLINTNEXTLINE(misc-no-recursion): `deepest_field` bounds it
void check(Field& field, std::size_t depth) {
  const auto demand = [&](bool holds, const auto&... problem) {
    if (holds) return;
    const std::string subject = depth == 0 ? "the record" : "the field '" + field.name + "'";
    throw std::invalid_argument(message(subject, " ", problem...));
  };
  demand(depth <= deepest_field && field.shape.size() <= deepest_field, "has more than ",
         deepest_field, " levels or axes");
  demand(field.bytes >= 1 && field.bytes <= max_record_bytes, "has ", field.bytes,
         " bytes; allowed: 1 to ", max_record_bytes);
  std::size_t element = field.bytes;
  for (const std::size_t extent : field.shape) {
    demand(extent != 0 && element % extent == 0, "has a shape that does not divide its bytes");
    element /= extent;
  }
  demand(field.scalar.empty() != field.members.empty(), "needs either a scalar or members");
  demand(field.scalar.empty() || bytes_of_scalar(field.scalar) == element, "has the type '",
         field.scalar, "', which is no little-endian NumPy type of ", element,
         " bytes that a sink takes");

  std::set<std::string> names;
  for (Field& member : field.members) {
    demand(!member.name.empty() && names.insert(member.name).second,
           "has a member whose name is missing or repeated");
    check(member, depth + 1);
  }
  std::ranges::sort(field.members, {}, &Field::offset);
  std::size_t end = 0;
  for (const Field& member : field.members) {
    demand(
        member.offset >= end && member.offset <= element && member.bytes <= element - member.offset,
        "has a member '", member.name, "' that overlaps another, or lies outside it");
    end = member.offset + member.bytes;
  }
}

}  // namespace

Field checked_record(Field record) {
  record.name.clear();
  record.offset = 0;
  check(record, 0);
  return record;
}

}  // namespace hoststream::detail
