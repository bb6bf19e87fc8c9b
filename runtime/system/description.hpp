// Checks a record's description that was made at run time, and not by HOSTSTREAM_FIELDS.
#pragma once

#include <hoststream/detail/host/field.hpp>

namespace hoststream::detail {

/// NumPy's own limit on levels and on axes.
inline constexpr std::size_t deepest_field = 32;

/// Puts the members in the order of their offsets. Throws std::invalid_argument unless the record
/// describes each of its bytes once at most.
Field checked_record(Field record);

}  // namespace hoststream::detail
