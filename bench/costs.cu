// What a channel costs beside its throughput: an idle core, a drain, and a kernel's own work.
#include "gpu.cuh"

namespace bench {
namespace {

using Item = Record<16>;

__global__ void push_one(hoststream::Writer<Item> out, u32 id) { out.push(Item::make(id)); }
__global__ void store_one(Item* out, u32 id) { *out = Item::make(id); }

constexpr u32 results_each = 8;
constexpr u32 steps_between = 262144;

/// Four chains of multiply-adds, with a result now and then.
template <class Emit>
__device__ void compute(Emit emit) {
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  float chains[4] = {1, 2, 3, static_cast<float>(me)};
  for (u32 result = 0; result < results_each; ++result) {
    for (u32 step = 0; step < steps_between / 4; ++step) {
      for (float& x : chains) x = fmaf(x, 0.999F, 0.5F);
    }
    const float sum = chains[0] + chains[1] + chains[2] + chains[3];
    emit(me, Item{{u64{me} * results_each + result, __float_as_uint(sum)}});
  }
}

__global__ void compute_and_store(Item* out) {
  compute([&](u32 /*me*/, const Item& item) { out[item.words[0]] = item; });
}
__global__ void compute_and_push(hoststream::Writer<Item> out) {
  compute([&](u32 /*me*/, const Item& item) { out.push(item); });
}
__global__ void compute_and_stage(hoststream::Writer<Item> out) {
  __shared__ hoststream::Stage<Item> stage;
  hoststream::BufferedWriter buffered(app::ThisBlock{}, out, stage);
  compute([&](u32 /*me*/, const Item& item) { buffered.push(item); });
}

template <class Work>
double time_of(Work work) {
  const double start = now();
  work();
  return now() - start;
}

}  // namespace

Figures idle_cost(const Setup& setup) {
  hoststream::Options options{.mode = setup.mode};
  if (setup.channels > 1) options.capacity_bytes = 64 * KiB;
  std::vector<hoststream::Channel<Item>> channels;
  for (int made = 0; made < setup.channels; ++made) {
    channels.emplace_back(options).subscribe([](const Item&) {});
    std::ignore = channels.back().writer();
  }
  std::this_thread::sleep_for(std::chrono::milliseconds(10));
  const double cpu = cpu_seconds();
  const double seconds = time_of([] { std::this_thread::sleep_for(std::chrono::seconds(1)); });
  return {{"host_cores", (cpu_seconds() - cpu) / seconds}};
}

Figures drain_cost(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  cudaStream_t stream = launcher.streams().front();
  const auto stored = pinned<Item>(1);
  u64 heard = 0;
  hoststream::Channel<Item> channel({.mode = setup.mode});
  channel.subscribe([&](const Item& item) { heard = item.sum(); });
  const auto out = channel.writer();

  std::vector<double> drains;
  std::vector<double> synchronizes;
  for (u32 id = 0; id < 1000; ++id) {
    drains.push_back(time_of([&] {
      push_one<<<1, 1, 0, stream>>>(out, id);
      channel.drain(stream);
    }));
    synchronizes.push_back(time_of([&] {
      store_one<<<1, 1, 0, stream>>>(stored.get(), id);
      launcher.wait();
    }));
    if (heard != Item::make(id).sum() || stored[0].sum() != heard) {
      throw std::runtime_error("drain returned before its record was handled");
    }
  }
  return {{"drain_us", quantile(drains, 0.5) * 1e6},
          {"synchronize_us", quantile(synchronizes, 0.5) * 1e6}};
}

Figures compute_cost(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  cudaStream_t stream = launcher.streams().front();
  const auto streaming = setup.buffered ? compute_and_stage : compute_and_push;
  const int blocks = hoststream::resident_blocks(
      compute_and_store, 256, {.free_multiprocessors = 0, .blocks_per_multiprocessor = 4});
  hoststream::preload(streaming);
  std::vector<Item> results(std::size_t{256} * blocks * results_each);
  const auto stored = launcher.allocate<Item>(results.size());

  Total read;
  hoststream::Channel<Item> channel({.mode = setup.mode});
  channel.subscribe([&](const Item& item) { read.add(item); });
  const auto out = channel.writer();
  const double alone = time_of([&] {
    compute_and_store<<<blocks, 256, 0, stream>>>(stored.get());
    launcher.wait();
  });
  const double pushing = time_of([&] {
    streaming<<<blocks, 256, 0, stream>>>(out);
    launcher.wait();
  });
  channel.finish();

  launcher.copy(results.data(), stored.get(), results.size() * sizeof(Item));
  Total produced;
  produced.add(results.data(), results.size());
  if (read.count != produced.count || read.sum != produced.sum) {
    throw std::runtime_error("the records read differ from those produced");
  }
  return {{"slowdown", pushing / alone},
          {"mrecords_per_s", static_cast<double>(read.count) / pushing / 1e6},
          {"registers", registers(streaming)},
          {"registers_without", registers(compute_and_store)}};
}

}  // namespace bench
