// A writer or a reader as one 64-bit integer.
#pragma once

#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/wire/layout.hpp>

namespace hoststream::detail {

/// Finds all the partitions that `handle` leads to, or nothing. If they are not of the kind wanted,
/// it complains to the host, which fails the channel.
template <class AnyRing>
HOSTSTREAM_INLINE const AnyRing* open_handle(u64 handle, Kind wanted) {
  if (handle == 0 || !usable_here((handle & handle_for_gpu) != 0, any_fork_depth)) return nullptr;
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is an address
  const auto& found = *reinterpret_cast<const Descriptor<AnyRing>*>(handle & handle_address);
  if (found.version == layout_version && found.kind == wanted) return &found.ring;
  store<Scope::system>(*found.complaint, Complaint::of(wanted, found.kind).bits);
  return nullptr;
}

/// 0 if the handle is for all partitions, else the index + 1.
HOSTSTREAM_INLINE constexpr u32 chosen_partition(u64 handle) {
  return static_cast<u32>(handle >> handle_partition_shift);
}

HOSTSTREAM_INLINE constexpr u64 with_partition(u64 handle, u32 index) {
  return (handle & (handle_address | handle_for_gpu)) | u64{index + 1} << handle_partition_shift;
}

}  // namespace hoststream::detail
