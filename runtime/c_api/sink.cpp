// The C API's sinks, apart from the functions that make them, which lie in the sinks' libraries.
#include "c_api/sink.hpp"

#include <span>

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "system/arguments.hpp"
#include "system/description.hpp"

namespace hoststream::c_api {
namespace {

using detail::Field;

// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
Field to_field(const hoststream_field& given, std::size_t depth) {
  constexpr std::size_t deepest = detail::deepest_field;
  if (depth > deepest || given.axes > deepest) {  // It may contain itself.
    throw std::invalid_argument(
        detail::message("a field has more than ", deepest, " levels or axes"));
  }
  require_array(given.shape, given.axes, "shape");
  require_array(given.members, given.member_count, "members");
  const auto text = [](const char* maybe) { return maybe != nullptr ? maybe : ""; };
  Field field{text(depth == 0 ? nullptr : given.name),
              given.offset,
              given.bytes,
              {given.shape, given.shape + given.axes},
              text(given.scalar)};
  for (const hoststream_field& member : std::span(given.members, given.member_count))
    field.members.push_back(to_field(member, depth + 1));
  return field;
}

template <class Handle>
detail::RawSink& sink_of(Handle* sink) {
  return *required(sink, "sink").raw;
}

}  // namespace

Field to_record(const hoststream_field* record) {
  return detail::checked_record(to_field(required(record, "record"), 0));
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
    sink_of(sink).write(records, count, partition, {});
  });
}

hoststream_status hoststream_sink_flush(hoststream_sink* sink) {
  return guarded([&] { sink_of(sink).flush({}); });
}

hoststream_status hoststream_sink_stored(const hoststream_sink* sink, uint64_t* records) {
  return guarded([&] {
    cleared(records, "records");
    *records = sink_of(sink).stored();
  });
}

hoststream_status hoststream_sink_name(const hoststream_sink* sink, const char** name) {
  return guarded([&] {
    cleared(name, "name");
    *name = required(sink, "sink").name.c_str();
  });
}

void hoststream_sink_destroy(hoststream_sink* sink) { delete sink; }
