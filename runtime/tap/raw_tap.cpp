// Makes a channel into a tap, and sends through it.
#include <algorithm>
#include <bit>
#include <hoststream/detail/host/raw_tap.hpp>

#include "channel/port.hpp"
#include "host_kernel/host_kernel.hpp"
#include "lifecycle/waits.hpp"
#include "system/arguments.hpp"
#include "system/caller.hpp"
#include "tap/source.hpp"
#include "tap/strided.hpp"
#include "tap/tree_plan.hpp"

namespace hoststream::detail {
namespace {

using namespace tap;

u32 unit_bytes_for(std::size_t ring_bytes) {
  return std::max<u32>(line_bytes, ring_bytes / max_units);
}

void lay_out(ChannelShape& shape) {
  const std::size_t ring_bytes = std::size_t{shape.capacity} * shape.record_bytes;
  shape.record_bytes = unit_bytes_for(ring_bytes);
  shape.slots = shape.capacity = ring_bytes / shape.record_bytes;
  shape.device_bytes = 2 * ring_bytes + sizeof(TreeJob);
  shape.data_stride = 4 * ring_bytes;
  shape.extra_control_bytes = extra_control_bytes;
  shape.poll_nanoseconds = look_for_room_nanoseconds;
}

std::unique_ptr<Source> make_source(const Seams& seams, u32 unit_bytes, Core& core,
                                    const ChannelStorage& storage, Partition& partition) {
  std::shared_ptr<Launcher> launcher = seams.launcher;
  const std::optional<int> device = core.settings().device;
  if (!launcher)
    launcher = device && core.device().is_gpu() ? make_cuda_launcher(*device) : make_cpu_launcher();
  auto source =
      make_tap_source(core, {storage.handle(), partition.ring, storage.device_block(), unit_bytes},
                      storage.batch_queue(0), partition, seams.around_copy);
  source->kernel_rings = {storage.handle(), storage.producer_ring(0), storage.device_block(),
                          unit_bytes};
  source->launcher = std::move(launcher);
  return source;
}

TapSource& source_of(const ChannelPort& port) {
  auto* source = dynamic_cast<TapSource*>(&port.first_source());
  if (source == nullptr) throw std::logic_error(message("this channel is not a tap"));
  return *source;
}

std::size_t largest(const TapSource& source) {
  return source.kernel_rings.span() / 2 - header_bytes;
}

/// True if a send might now wait where nothing can interrupt it: in the ring on the CPU backend,
/// and with CUDA in the queue of launches, which has about 1,000 places.
bool may_block(ChannelPort& port, const TapSource& source, u32 units) {
  if (!port.for_gpu()) return !has_room(port.handle(), units);
  constexpr u64 most_queued = 768;
  const Ring& ring = port.partition(0).ring;
  const u64 started = source.buffers_seen + load<Scope::system>(ring.host->lost[dropped_records]);
  return source.eager_sends >= started + most_queued && producer_blocked(ring);
}

class Room final : public Await {
 public:
  Room(ChannelPort& port, const TapSource& source, u32 units)
      : Await(port.core().shared_from_this(), "send", forever),
        port_(port),
        source_(source),
        units_(units) {}

 private:
  Step step() override {
    const bool over = lifecycle_.cancelled() || lifecycle_.kernels_gone();
    return !over && may_block(port_, source_, units_) ? Step::idle : Step::done;
  }

  ChannelPort& port_;
  const TapSource& source_;
  u32 units_;
};

void open_for_sending(ChannelPort& port) {
  const Lifecycle& lifecycle = port.core().lifecycle();
  const bool closed = lifecycle.reached(Phase::closed);
  if (closed || lifecycle.cancelled()) lifecycle.rethrow();
  if (closed) throw std::logic_error(message("send came after the tap was closed"));
  port.open();
}

template <class AnySending>
Sent send(ChannelPort& port, TapSource& source, Stream stream, AnySending& sending, u32 bytes) {
  open_for_sending(port);
  const u32 units = sending.rings.units_for(bytes);
  if (Caller::can_interrupt() && may_block(port, source, units))
    Room(port, source, units).resume(forever);
  if (port.core().lifecycle().cancelled()) return Sent::never;
  if (!source.launcher->launch(sending, stream)) return Sent::with_each_replay;
  ++source.eager_sends;
  return Sent::once;
}

}  // namespace

RawChannel tap::open_with(const TapOptions& options, Seams seams) {
  const std::size_t bytes = options.capacity_bytes;
  require(bytes >= 4096 && bytes <= 1U << 30, "capacity_bytes", bytes, "4096 to ", 1U << 30,
          " (1 GiB)");
  const Options of_channel{.backend = options.backend,
                           .device = options.device,
                           .capacity_bytes = bytes,
                           .overflow = options.overflow,
                           .stall_timeout = options.stall_timeout,
                           .on_stall = options.on_stall};
  const Blueprint blueprint{
      "a tap",
      {sizeof(MessageUnit), true},
      seams.origin,
      lay_out,
      std::bind_front(make_source, std::move(seams), unit_bytes_for(std::bit_floor(bytes)))};
  return RawChannel(ChannelPort::start(blueprint, of_channel));
}

RawChannel open_tap(const TapOptions& options) { return open_with(options, {}); }

std::size_t largest_buffer(const RawChannel& tap) { return largest(source_of(Access::port(tap))); }

void gather_buffers(const RawChannel& tap) { source_of(Access::port(tap)).gathers = true; }

void open_for_sending(const RawChannel& tap) { open_for_sending(Access::port(tap)); }

void check_leaves(const RawChannel& tap, std::span<const ArrayLeaf> leaves) {
  TreeSending unused;
  plan_tree(unused, leaves, largest_buffer(tap));
}

Sent send_array(const RawChannel& tap, Stream stream, const Array& array, std::uint64_t tag) {
  ChannelPort& port = Access::port(tap);
  TapSource& source = source_of(port);
  const Sending sending{source.kernel_rings, strided_of(array, largest(source)), tag};
  return send(port, source, stream, sending, sending.from.bytes);
}

Sent send_leaves(const RawChannel& tap, Stream stream, std::span<const ArrayLeaf> leaves,
                 std::uint64_t tag) {
  ChannelPort& port = Access::port(tap);
  TapSource& source = source_of(port);
  TreeSending sending;  // Most of its table is as a rule unused, so it is not cleared.
  sending.rings = source.kernel_rings;
  sending.tag = tag;
  plan_tree(sending, leaves, largest(source));
  return send(port, source, stream, sending, sending.tree.bytes());
}

}  // namespace hoststream::detail
