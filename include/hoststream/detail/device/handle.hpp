// A writer or a reader as one 64-bit integer.
#pragma once

#include <hoststream/detail/device/platform.hpp>
#include <hoststream/detail/device/visit.hpp>
#include <hoststream/detail/wire/feed_layout.hpp>

namespace hoststream::detail {

HOSTSTREAM_INLINE Anchor* anchor_of(u64 handle) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): a handle is an address
  return reinterpret_cast<Anchor*>(handle & handle_address);
}

/// True if `handle` leads to a channel or feed of the kind wanted. If it leads to another kind, the
/// host is told, and fails that.
HOSTSTREAM_INLINE bool leads_to(u64 handle, Kind wanted) {
  if (handle == 0 || !usable_here((handle & handle_for_gpu) != 0, any_fork_depth)) return false;
  Anchor& found = *anchor_of(handle);
  if (found.version == layout_version && found.kind == wanted) return true;
  const auto tell = [&] {
    store<Scope::system>(*found.mismatch, Mismatch::of(wanted, found.kind).bits);
  };
  if (found.version != layout_version) {
    tell();  // The rest of that anchor's layout is unknown.
  } else {
    visit((found.kind & feed_kind) != 0 ? *static_cast<FeedAnchor&>(found).ring.anchor : found,
          tell);
  }
  return false;
}

/// Finds all the partitions of a channel. Returns false if a push there could only fail.
HOSTSTREAM_INLINE bool open_handle(u64 handle, Kind wanted, Ring& all) {
  if (!leads_to(handle, wanted)) return false;
  auto* anchor = static_cast<ChannelAnchor*>(anchor_of(handle));
  // On a GPU, a visit by every thread would cost too much, so it is made only if a plain read
  // brings the rings of another channel: a later one, or an earlier one from the L1 cache.
  if constexpr (on_gpu) all = anchor->controls->ring;
  if (!on_gpu || all.anchor != anchor) visit(*anchor, [&] { all = anchor->controls->ring; });
  if (all.anchor != anchor) return false;
  // A plain read may be part this channel's and part a later one's. Claims must still start here.
  if (!all.two_steps) {
    all.cursor = anchor->cursors;
    all.cursor_stride = 1;
  }
  return true;
}

/// 0 if the handle is for all partitions, else the index + 1.
HOSTSTREAM_INLINE constexpr u32 chosen_partition(u64 handle) {
  return static_cast<u32>(handle >> handle_partition_shift);
}

HOSTSTREAM_INLINE constexpr u64 with_partition(u64 handle, u32 index) {
  return (handle & (handle_address | handle_for_gpu)) | u64{index + 1} << handle_partition_shift;
}

}  // namespace hoststream::detail
