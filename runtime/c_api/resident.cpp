// The C API's residents.
#include "c_api/boundary.hpp"
#include "c_api/callbacks.hpp"
#include "c_api/handles.hpp"
#include "c_api/options.hpp"

using namespace hoststream::c_api;

hoststream_status hoststream_resident_create(hoststream_channel* channel, hoststream_launch launch,
                                             void* context, const hoststream_slice_options* options,
                                             hoststream_resident** resident) {
  return guarded([&] {
    auto& made = cleared(resident, "resident");
    if (launch == nullptr) refuse_null("launch");
    made = new hoststream_resident{
        {required(channel, "channel").raw, adapted(launch, context), to_options(options).slice}};
  });
}

void hoststream_resident_destroy(hoststream_resident* resident) { delete resident; }
