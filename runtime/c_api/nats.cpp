// The C function that makes a NATS sink. It is part of hoststream::nats.
#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"
#include "c_api/sink.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

hoststream_status hoststream_nats_sink(const char* url, const hoststream_field* record,
                                       const hoststream_nats_options* options,
                                       hoststream_sink** sink) {
  return guarded([&] {
    auto& made = cleared(sink, "sink");
    if (url == nullptr) refuse_null("url");
    const detail::Field field = to_record(record);
    made = new hoststream_sink{detail::open_nats(url, field, to_options(options)), field.bytes};
  });
}
