#include "channel/storage.hpp"

#include <algorithm>
#include <bit>

#include "channel/commits.hpp"

namespace hoststream::detail {
namespace {

// Device code and other languages rely on these; changing one raises layout_version.
static_assert(sizeof(ChannelAnchor) == 128 && sizeof(DeviceControl) == 384);
static_assert(sizeof(HostStatus) == 128 && sizeof(HostControl) == 128);
static_assert(offsetof(Anchor, mismatch) == 8 && sizeof(Ring) == 80);
static_assert(u64{max_slots} * (max_claim + line_bytes) < u64{1} << 32);

Ring lay_out(const ChannelConfig& config, const Allocation& memory, Byte* control, Byte* pinned) {
  auto* anchor = reinterpret_cast<ChannelAnchor*>(memory.anchor);
  auto* device = reinterpret_cast<DeviceControl*>(memory.control.on_device);
  const bool two_steps = config.drops || config.partitions > anchor_cursors;
  return {.anchor = anchor,
          .cursor = two_steps ? &device->cursor : anchor->cursors,
          .status = reinterpret_cast<HostStatus*>(control),
          .device = device,
          .host = reinterpret_cast<HostControl*>(control + sizeof(HostStatus)),
          .commits = reinterpret_cast<Word*>(pinned + config.data_bytes()),
          .data = pinned,
          .data_stride = static_cast<u32>(config.data_stride),
          .capacity = config.capacity,
          .partitions = config.partitions,
          .slot_bits = static_cast<unsigned short>(std::countr_zero(config.slots)),
          .packet_words = static_cast<unsigned short>(config.packet_words),
          .fork_depth = static_cast<unsigned short>(fork_depth()),
          .poll_microseconds = config.poll_microseconds,
          .drops = config.drops,
          .for_gpu = memory.for_gpu,
          .two_steps = two_steps,
          .cursor_stride = static_cast<Byte>(two_steps ? sizeof(DeviceControl) / sizeof(Word) : 1)};
}

}  // namespace

ChannelStorage::ChannelStorage(const ChannelConfig& config, Allocation allocation)
    : Storage(std::move(allocation)),
      kind_(config.messages ? 0 : config.record_bytes),
      extra_control_bytes_(config.extra_control_bytes),
      host_ring_(lay_out(config, memory_, memory_.control.host, memory_.rings->pinned.host())),
      producer_ring_(
          lay_out(config, memory_, memory_.control.mapped, memory_.rings->pinned.mapped())),
      scratch_(reinterpret_cast<ChannelAnchor*>(host_ring_.data + config.scratch_offset())),
      read_(config.partitions) {
  if (config.ring_on_device) producer_ring_.data = device_block();
}

void ChannelStorage::initialize(Cursor origin, Seconds stall_timeout) {
  *scratch_ = {};
  scratch_->version = layout_version;
  scratch_->kind = kind_;
  scratch_->mismatch = &producer_ring_.status->mismatch;
  scratch_->controls = producer_ring_.device;
  auto* controls = reinterpret_cast<DeviceControl*>(scratch_ + 1);
  for (u32 p = 0; p < read_.size(); ++p) {
    DeviceControl& control = controls[p] = {};
    control.ring = p == 0 ? producer_ring_ : producer_ring_.partition(p);
    control.gate = reset_partition(host_ring_.partition(p), origin);
    control.cursor = control.credits = control.known_tail = read_[p] = origin;
    scratch_->cursors[host_ring_.two_steps ? 0 : p] += origin;
  }
  std::fill_n(reinterpret_cast<Byte*>(controls + read_.size()), extra_control_bytes_, 0);
  upload(reinterpret_cast<Byte*>(scratch_),
         sizeof(DeviceControl) * read_.size() + extra_control_bytes_, stall_timeout);
}

// The add of a claim or a visit and its read of `signals` are issued together but are not ordered,
// since that would cost every push a trip to L2. To slip past two audits, the add would have to
// trail the read by the whole of one. The second also sees each visit that began under a claim.
bool ChannelStorage::retire(Seconds patience) {
  for (int audits = 0; audits < 2; ++audits) {
    if (audit(patience, request_bits | retired_bit) < Audit::quiet) return false;
  }
  const auto visitors = static_cast<u32>(scratch_[1].unsettled);
  return visitors == 0;
}

Audit ChannelStorage::audit(Seconds patience, u64 signals) {
  if (!await_copies(Seconds(0))) return Audit::unknown;  // The scratch is still in use.
  // A claim made after the second snapshot reads `signals` after the first copy, and fails. Every
  // other claim is in that snapshot's cursors. Taking the abandoned ones from an earlier snapshot
  // keeps a later claim from standing in for one that is still in flight.
  send_signals(signals, scratch_[2].signals);
  for (const int snapshot : {0, 1}) {
    control_queue().copy_words(scratch_ + snapshot, producer_ring_.anchor, line_bytes);
  }
  control_queue().mark();
  if (!await_copies(patience)) return Audit::unknown;

  // These count records, and wrap.
  u32 claimed = 0;
  u32 read = 0;
  auto unread = static_cast<u32>(scratch_[0].unsettled >> 32);
  for (const Cursor cursor : scratch_[1].cursors) claimed += position(cursor);
  for (u32 p = 0; p < read_.size(); ++p) {
    read += position(read_[p]);
    unread += position(count_unread(host_ring_.partition(p), read_[p]).steps);
  }
  if (read + unread != claimed) return Audit::busy;
  return unread != 0 ? Audit::quiet : Audit::clean;
}

}  // namespace hoststream::detail
