// A trial through a channel, for each size of record.
#include "choice/rig.cuh"

namespace bench::choice {
namespace {

template <class R>
Result through_channel(Rig& rig, const Variant& variant) {
  hoststream::Options options{
      .mode = variant.copies() ? hoststream::Mode::batch : hoststream::Mode::zerocopy,
      .backend = rig.backend,
      .partitions = variant.consumers,
      .wait = variant.spins ? hoststream::Wait::spin : hoststream::Wait::adaptive};
  if (!variant.lingers) options.linger = hoststream::Seconds(0);
  hoststream::Channel<R> channel(options);
  channel.subscribe_batches(
      [&](hoststream::Records<R> records) {
        rig.consumers[records.partition()].read(records.data(), records.size());
      },
      {.concurrent = true});
  // A record of more than 24 B takes the same path in `push` and in `push_relaxed`.
  constexpr Way relaxed = sizeof(R) <= 24 ? Way::relaxed : Way::push;
  Result result = rig.time(variant, [&, out = channel.writer()](const Job& job) {
    if (variant.stages()) {
      rig.launcher.launch(rig.grid, Publish<R, Way::buffered>{job, out});
    } else if (variant.way == Way::relaxed) {
      rig.launcher.launch(rig.grid, Publish<R, relaxed>{job, out});
    } else {
      rig.launcher.launch(rig.grid, Publish<R, Way::push>{job, out});
    }
    rig.sleep_out();
    channel.drain(rig.launcher.streams());
  });
  channel.finish();
  constexpr u32 staged = hoststream::Stage<R, stage_bytes(sizeof(R))>::capacity;
  const bool records_wait = variant.stages() && rig.load.lanes % staged != 0;
  result.latency_is_floor =
      records_wait && staged * rig.grid.blocks > rig.load.rate * trial_seconds / 2;
  return result;
}

template <std::size_t... Index>
Kernels kernels_among(u32 record_bytes, std::index_sequence<Index...> /*indices*/) {
  const std::array<Kernels, sizeof...(Index)> all{Kernels{
      through_channel<Stamped<record_sizes[Index]>>, &Rig::store<Stamped<record_sizes[Index]>>}...};
  return all.at(std::ranges::find(record_sizes, record_bytes) - record_sizes.begin());
}

}  // namespace

Kernels kernels_for(u32 record_bytes) {
  return kernels_among(record_bytes, std::make_index_sequence<record_sizes.size()>{});
}

}  // namespace bench::choice
