// The C function that makes a recording. It is part of hoststream::npy.
#include <hoststream/npy.hpp>

#include "c_api/boundary.hpp"
#include "c_api/handles.hpp"
#include "c_api/sink.hpp"

using namespace hoststream;
using namespace hoststream::c_api;

hoststream_status hoststream_npy_sink(const char* path, const hoststream_field* record,
                                      int32_t overwrite, hoststream_sink** sink) {
  return guarded([&] {
    auto& made = cleared(sink, "sink");
    if (path == nullptr) refuse_null("path");
    const detail::Field field = to_record(record);
    made = new hoststream_sink{detail::open_npy(path, field, {.overwrite = overwrite != 0}),
                               field.bytes};
  });
}
