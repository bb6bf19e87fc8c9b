// Makes a channel into a tap, and sends through it.
#include <algorithm>
#include <hoststream/detail/host/raw_tap.hpp>

#include "channel/port.hpp"
#include "system/arguments.hpp"
#include "tap/source.hpp"
#include "tap/strided.hpp"

namespace hoststream::detail {
namespace {

using namespace tap;

class TapMode final : public CustomMode {
 public:
  explicit TapMode(Seams seams)
      : launcher(std::move(seams.launcher)), around_copy_(std::move(seams.around_copy)) {}

  [[nodiscard]] const char* name() const override { return "a tap"; }

  void shape(ChannelConfig& config) const override {
    const std::size_t ring_bytes = std::size_t{config.capacity} * config.record_bytes;
    config.record_bytes = std::max<u32>(line_bytes, ring_bytes / max_units);
    config.slots = config.capacity = ring_bytes / config.record_bytes;
    config.device_bytes = 2 * ring_bytes;
    config.data_stride = 2 * config.device_bytes;
    config.extra_control_bytes = extra_control_bytes;
    config.poll_nanoseconds = look_for_room_nanoseconds;
  }

  std::unique_ptr<Source> make_source(Core& core, const ChannelConfig& config,
                                      const ChannelStorage& storage,
                                      Partition& partition) override {
    const std::optional<int> device = core.settings().device;
    if (!launcher)
      launcher =
          device && core.device().is_gpu() ? make_cuda_launcher(*device) : make_cpu_launcher();
    rings = {storage.handle(), storage.producer_ring(0), storage.device_block(),
             config.record_bytes};
    return make_tap_source(core,
                           {rings.handle, partition.ring, rings.device_data, rings.unit_bytes},
                           storage.batch_queue(0), partition, std::move(around_copy_));
  }

  [[nodiscard]] u64 promised() const override { return eager_sends; }
  [[nodiscard]] std::size_t largest() const { return rings.span() / 2 - header_bytes; }

  Rings rings{};
  std::shared_ptr<Launcher> launcher;
  std::atomic<u64> eager_sends{0};

 private:
  AroundCopy around_copy_;
};

TapMode& mode_of(const ChannelPort& port) {
  auto* mode = dynamic_cast<TapMode*>(port.config().custom.get());
  if (mode == nullptr) throw std::logic_error(message("this channel is not a tap"));
  return *mode;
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
  const RecordFormat messages{sizeof(MessageUnit), true};
  const Origin origin = seams.origin;
  return {messages, of_channel, origin, std::make_shared<TapMode>(std::move(seams))};
}

RawChannel open_tap(const TapOptions& options) { return open_with(options, {}); }

std::size_t largest_buffer(const RawChannel& tap) { return mode_of(Access::port(tap)).largest(); }

void send_array(const RawChannel& tap, Stream stream, const Array& array, std::uint64_t tag) {
  ChannelPort& port = Access::port(tap);
  TapMode& mode = mode_of(port);
  const Sending sending{mode.rings, strided_of(array, mode.largest()), tag};
  const Lifecycle& lifecycle = port.core().lifecycle();
  if (lifecycle.reached(Phase::closed)) {
    lifecycle.rethrow();
    throw std::logic_error(message("send came after the tap was closed"));
  }
  port.open();
  if (!lifecycle.cancelled() && mode.launcher->launch(sending, stream)) ++mode.eager_sends;
}

}  // namespace hoststream::detail
