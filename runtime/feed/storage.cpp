#include "feed/storage.hpp"

#include <algorithm>

#include "feed/head.hpp"

namespace hoststream::detail {
namespace {

// Device code and other languages rely on these; changing one raises layout_version.
static_assert(sizeof(FeedAnchor) == 128 && sizeof(FeedDeviceControl) == 128);
static_assert(sizeof(FeedHostControl) == 256);

FeedRing lay_out(const FeedConfig& config, const Allocation& memory, Byte* control, Byte* pinned) {
  return {.owner = 0,
          .handle = 0,
          .device = reinterpret_cast<FeedDeviceControl*>(memory.control.on_device),
          .host = reinterpret_cast<FeedHostControl*>(control),
          .data = pinned,
          .data_stride = static_cast<u32>(config.data_stride()),
          .capacity = config.capacity,
          .slots = config.slots,
          .partitions = config.partitions};
}

}  // namespace

FeedStorage::FeedStorage(const FeedConfig& config, Allocation allocation)
    : Storage(std::move(allocation)),
      record_bytes_(config.record_bytes),
      host_ring_(lay_out(config, memory_, memory_.control.host, memory_.rings->pinned.host())),
      reader_ring_(
          lay_out(config, memory_, memory_.control.mapped, memory_.rings->pinned.mapped())),
      scratch_(reinterpret_cast<FeedAnchor*>(host_ring_.data + config.data_bytes())) {}

void FeedStorage::initialize(const Signals& owner, Seconds stall_timeout) {
  owners_status_ = owner.status;
  for (FeedRing* ring : {&host_ring_, &reader_ring_}) {
    ring->owner = owner.handle;
    ring->handle = signals().handle | (owner.handle != signals().handle ? handle_has_channel : 0);
  }
  *scratch_ = {};
  scratch_->ring = reader_ring_;
  for (FeedDeviceControl& control : scratch_controls()) {
    control = {};
    control.lock = reader_ring_.unlocked();
  }
  upload(*scratch_, feed_kind | record_bytes_, stall_timeout);
}

// A reader that takes a lock after the snapshot reads `signals` after the first copy, and leaves.
// A visit's add and read are not ordered, which is why this is done twice, as for a channel.
bool FeedStorage::retire(Seconds patience) {
  if (!await_copies(Seconds(0))) return false;  // The scratch is still in use.
  const bool alone = reader_ring_.owner == reader_ring_.handle;
  const bool all_read = std::all_of(
      host_ring_.host, host_ring_.host + host_ring_.partitions,
      [](const FeedHostControl& control) { return taken_of(control) == written_of(control); });
  const auto controls = scratch_controls();
  for (int audits = 0; audits < 2; ++audits) {
    send_signals(retired_bit | (all_read && !alone ? 0 : request_bits), scratch_->signals);
    control_queue().copy_words(&scratch_->visitors, &anchor_of(reader_ring_.handle).visitors,
                               sizeof(Word));
    control_queue().copy_words(controls.data(), reader_ring_.device, controls.size_bytes());
    control_queue().mark();
    if (!await_copies(patience)) return false;
  }
  return scratch_->visitors == 0 && std::ranges::all_of(controls, [&](const auto& control) {
           return control.lock == reader_ring_.unlocked();
         });
}

std::span<FeedDeviceControl> FeedStorage::scratch_controls() const {
  return {reinterpret_cast<FeedDeviceControl*>(scratch_ + 1), host_ring_.partitions};
}

}  // namespace hoststream::detail
