// The C API's sinks, apart from the functions that make them, which lie in the sinks' libraries.
#include "c_api/sink.hpp"

#include <algorithm>
#include <charconv>
#include <set>
#include <span>
#include <string_view>

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "system/arguments.hpp"

namespace hoststream::c_api {
namespace {

using detail::Field;

/// NumPy's own limit, which also ends a description that contains itself.
constexpr int deepest = 32;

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
  if (!unit.empty() || size > detail::max_record_bytes) return 0;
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

// NOLINTNEXTLINE(misc-no-recursion): `deepest` bounds it
Field to_field(const hoststream_field& given, const std::string& name, int depth) {
  const auto demand = [&](bool holds, const auto&... problem) {
    if (holds) return;
    const std::string subject = depth == 0 ? "the record" : "the field '" + name + "'";
    throw std::invalid_argument(detail::message(subject, " ", problem...));
  };
  demand(depth <= deepest && given.axes <= deepest, "has more than ", deepest, " levels or axes");
  demand(given.bytes >= 1 && given.bytes <= detail::max_record_bytes, "has ", given.bytes,
         " bytes; allowed: 1 to ", detail::max_record_bytes);
  require_array(given.shape, given.axes, "shape");
  require_array(given.members, given.member_count, "members");
  Field field{name, given.offset, given.bytes, {given.shape, given.shape + given.axes}};
  std::size_t element = given.bytes;
  for (const std::size_t extent : field.shape) {
    demand(extent != 0 && element % extent == 0, "has a shape that does not divide its bytes");
    element /= extent;
  }
  demand((given.scalar != nullptr) != (given.member_count != 0),
         "needs either a scalar or members");
  if (given.scalar != nullptr) {
    field.scalar = given.scalar;
    demand(bytes_of_scalar(field.scalar) == element, "has the type '", field.scalar,
           "', which is no little-endian NumPy type of ", element, " bytes that a sink takes");
  }

  std::set<std::string> names;
  for (const hoststream_field& member : std::span(given.members, given.member_count)) {
    const std::string own = member.name != nullptr ? member.name : "";
    demand(!own.empty() && names.insert(own).second,
           "has a member whose name is missing or repeated");
    field.members.push_back(to_field(member, own, depth + 1));
  }
  std::ranges::sort(field.members, {}, &Field::offset);
  std::size_t end = 0;
  for (const Field& member : field.members) {
    demand(
        member.offset >= end && member.offset <= element && member.bytes <= element - member.offset,
        "has a member '", member.name, "' that overlaps another, or lies outside it");
    end = member.offset + member.bytes;
  }
  return field;
}

template <class Handle>
detail::RawSink& raw(Handle* sink) {
  return *required(sink, "sink").raw;
}

}  // namespace

Field to_record(const hoststream_field* record) {
  Field field = to_field(required(record, "record"), "", 0);
  field.offset = 0;
  return field;
}

}  // namespace hoststream::c_api

using namespace hoststream;
using namespace hoststream::c_api;

hoststream_status hoststream_sink_attach(hoststream_sink* sink, hoststream_channel* channel) {
  return guarded([&] {
    const std::size_t bytes = required(sink, "sink").record_bytes;
    if (required(channel, "channel").record_bytes != bytes) {
      throw std::invalid_argument(detail::message("the sink takes records of ", bytes,
                                                  " bytes, and the channel has others"));
    }
    detail::attach_sink(sink->raw, channel->raw);
  });
}

hoststream_status hoststream_sink_write(hoststream_sink* sink, int32_t partition,
                                        const void* records, size_t count) {
  return guarded([&] {
    require_array(records, count, "records");
    raw(sink).write(records, count, partition, {});
  });
}

hoststream_status hoststream_sink_flush(hoststream_sink* sink) {
  return guarded([&] { raw(sink).flush({}); });
}

hoststream_status hoststream_sink_stored(const hoststream_sink* sink, uint64_t* records) {
  return guarded([&] {
    cleared(records, "records");
    *records = raw(sink).stored();
  });
}

hoststream_status hoststream_sink_name(const hoststream_sink* sink, const char** name) {
  return guarded([&] {
    cleared(name, "name");
    *name = required(sink, "sink").name.c_str();
  });
}

void hoststream_sink_destroy(hoststream_sink* sink) { delete sink; }
