// What the C functions that make sinks share.
#pragma once

#include <hoststream.h>

#include <hoststream/detail/host/field.hpp>

namespace hoststream::c_api {

/// Throws std::invalid_argument unless `record` describes each of its bytes once at most.
detail::Field to_record(const hoststream_field* record);

}  // namespace hoststream::c_api
