#include "channel/storage.hpp"

#include <algorithm>
#include <bit>
#include <hoststream/detail/device/gate.hpp>
#include <span>

#include "channel/commits.hpp"

namespace hoststream::detail {
namespace {

// Device code and other languages rely on these; changing one raises layout_version.
static_assert(sizeof(ChannelAnchor) == 128 && sizeof(DeviceControl) == 256);
static_assert(sizeof(HostStatus) == 128 && sizeof(HostControl) == 128);
static_assert(offsetof(Anchor, mismatch) == 8);
static_assert(offsetof(DeviceControl, ring) + offsetof(Ring, host) == 32);
static_assert(u64{max_slots} * (max_claim + line_bytes) < u64{1} << 32);

std::span<DeviceControl> controls_after(ChannelAnchor& anchor, u32 partitions) {
  return {reinterpret_cast<DeviceControl*>(&anchor + 1), partitions};
}

}  // namespace

ChannelStorage::ChannelStorage(const ChannelShape& shape, Allocation allocation)
    : Storage(std::move(allocation)),
      shape_(shape),
      handle_(signals().handle | (shape.drops ? handle_drops : 0) |
              (shape.partitions > 1 ? handle_spreads : 0) |
              static_cast<u64>(std::countr_zero(std::min(shape.capacity, max_claim)))
                  << handle_claim_shift),
      scratch_(reinterpret_cast<Word*>(memory_.rings->pinned.host() + shape.scratch_offset())),
      read_(shape.partitions) {}

Ring ChannelStorage::lay_out(u32 partition, Byte* control, Byte* pinned) const {
  const auto slot_bits = static_cast<Byte>(std::countr_zero(shape_.slots));
  auto* const words = reinterpret_cast<Word*>(pinned + shape_.data_bytes());
  return {.data = pinned + partition * shape_.data_stride,
          .packets = words + partition * shape_.words_each() + shape_.slots,
          .capacity = shape_.capacity,
          .slot_bits = slot_bits,
          .packet_bits = shape_.packet_words != 0 ? static_cast<Byte>(slot_bits - 1) : no_packets,
          .packet_words = static_cast<Byte>(shape_.packet_words),
          .host = reinterpret_cast<HostControl*>(control + sizeof(HostStatus)) + partition,
          .poll_nanoseconds = shape_.poll_nanoseconds};
}

Ring ChannelStorage::host_ring(u32 partition) const {
  return lay_out(partition, memory_.anchor.host, memory_.rings->pinned.host());
}

Ring ChannelStorage::producer_ring(u32 partition) const {
  Ring ring = lay_out(partition, memory_.anchor.mapped, memory_.rings->pinned.mapped());
  if (shape_.ring_on_device) ring.data = device_block() + partition * shape_.data_stride;
  return ring;
}

ChannelAnchor& ChannelStorage::snapshot(int index) const {
  return *reinterpret_cast<ChannelAnchor*>(reinterpret_cast<Byte*>(scratch_) + line_bytes +
                                           index * shape_.anchor_bytes());
}

void ChannelStorage::initialize(Cursor origin, Seconds stall_timeout) {
  ChannelAnchor& image = snapshot(0);
  std::fill_n(reinterpret_cast<Byte*>(&image), shape_.anchor_bytes(), 0);
  image.poll_nanoseconds = shape_.poll_nanoseconds;
  image.spread = spread_over(shape_.partitions);
  for (u32 p = 0; DeviceControl& control : controls_after(image, shape_.partitions)) {
    control.permit = make_cursor(ticket(handle_), 0);
    control.ring = producer_ring(p);
    reset_partition(host_ring(p), control, origin);
    read_[p++] = origin;
  }
  upload(image, shape_.messages ? 0 : shape_.record_bytes, stall_timeout);
}

// The add of a claim or a visit and its read of the gate or the signals are issued together but are
// not ordered, since that would cost every push a trip to L2. To slip past two audits, the add
// would have to trail the read by the whole of one.
bool ChannelStorage::retire(Seconds patience) {
  if (!await_copies(Seconds(0))) return false;  // The scratch is still in use.
  shut_out(true);
  for (int audits = 0; audits < 2; ++audits) {
    if (count_claims(patience) < Audit::quiet) return false;
  }
  return snapshot(1).visitors == 0;
}

Audit ChannelStorage::audit(Seconds patience) {
  if (!await_copies(Seconds(0))) return Audit::unknown;
  shut_out(false);
  return count_claims(patience);
}

u64 ChannelStorage::refused(u32 partition) const {
  const DeviceControl& control = controls_after(snapshot(1), shape_.partitions)[partition];
  return control.refused + control.unstaged;
}

/// Whoever learns of the cancel from a permit or from the signals finds it in the gates too.
void ChannelStorage::shut_out(bool for_good) {
  const auto controls = controls_after(channel_anchor(handle_), shape_.partitions);
  // Each copy of a word reads its scratch later, so that keeps one value.
  scratch_[0] = gate_cancelled;
  scratch_[1] = ~handle_;
  for (DeviceControl& control : controls) {
    control_queue().copy_words(&control.gate, &scratch_[0], sizeof(Word));
    if (for_good) control_queue().copy_words(&control.permit, &scratch_[1], sizeof(Word));
  }
  send_signals(request_bits | (for_good ? retired_bit : 0), scratch_[2]);
}

Audit ChannelStorage::count_claims(Seconds patience) {
  // A claim made after the second snapshot finds its gate cancelled. Every other claim is in that
  // snapshot's cursors. Taking those that have met the cancel from an earlier snapshot keeps a
  // later claim from standing in for one that is still in flight.
  for (const int index : {0, 1}) {
    control_queue().copy_words(&snapshot(index), &anchor_of(handle_),
                               sizeof(ChannelAnchor) + sizeof(DeviceControl) * shape_.partitions);
  }
  control_queue().mark();
  if (!await_copies(patience)) return Audit::unknown;

  Audit found = Audit::clean;
  for (u32 p = 0; p < shape_.partitions; ++p) {
    const DeviceControl& before = controls_after(snapshot(0), shape_.partitions)[p];
    const DeviceControl& after = controls_after(snapshot(1), shape_.partitions)[p];
    // These count places, and wrap.
    const u32 unread =
        position(count_unread(host_ring(p), read_[p]).steps + before.refused + before.abandoned);
    if (unread != 0) found = std::min(found, Audit::quiet);
    if (position(read_[p]) + unread != position(after.cursor)) found = Audit::busy;
  }
  return found;
}

}  // namespace hoststream::detail
