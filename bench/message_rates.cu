// Throughput of messages.
#include "gpu.cuh"

namespace bench {
namespace {

using hoststream::Message;
constexpr u32 longest_own = 128;
constexpr u32 longest_shared = 16 * KiB;

/// From half of `longest` words to all of them.
__device__ u32 words_in(u32 id, u32 longest) {
  return longest / 2 + app::mix(id, 3) % (longest / 2 + 1);
}

__global__ void send_by_thread(hoststream::Writer<Message> out, u32 ids, Total* totals) {
  const u32 me = blockIdx.x * blockDim.x + threadIdx.x;
  Total total;
  for (u32 id = me; id < ids; id += gridDim.x * blockDim.x) {
    alignas(16) Record<8> words[longest_own / 8];
    const u32 count = words_in(id, longest_own / 8);
    for (u32 i = 0; i < count; ++i) total.add(words[i] = Record<8>::make(id + i));
    out.push({words, count * 8});
  }
  totals[me] = total;
}

__global__ void send_by_block(hoststream::Writer<Message> out, u32 ids, Total* totals) {
  __shared__ alignas(16) Record<8> words[longest_shared / 8];
  Total total;
  for (u32 id = blockIdx.x; id < ids; id += gridDim.x) {
    const u32 count = words_in(id, longest_shared / 8);
    for (u32 i = threadIdx.x; i < count; i += blockDim.x)
      total.add(words[i] = Record<8>::make(id + i));
    out.push(app::ThisBlock{}, {words, count * 8});
  }
  totals[blockIdx.x * blockDim.x + threadIdx.x] = total;
}

}  // namespace

Figures message_rate(const Setup& setup) {
  app::Launcher launcher(hoststream::Backend::cuda);
  const auto kernel = setup.record_bytes == longest_own ? send_by_thread : send_by_block;
  const u32 blocks = hoststream::resident_blocks(kernel, 256, {.blocks_per_multiprocessor = 2});
  const auto totals = launcher.allocate<Total>(blocks * 256);
  Trial trial(setup.partitions);
  hoststream::Channel<Message> channel(setup.options());
  channel.subscribe_batches(
      [&](hoststream::Records<Message> messages) {
        for (const Message message : messages) {
          trial.readings[messages.partition()].add(
              reinterpret_cast<const Record<8>*>(message.data()), message.size() / 8);
        }
      },
      {.concurrent = true});

  const auto ids = static_cast<u32>(setup.bytes / setup.record_bytes);
  const auto out = channel.writer();
  trial.start();
  kernel<<<blocks, 256, 0, launcher.streams().front()>>>(out, ids, totals.get());
  channel.drain(launcher.streams());
  trial.stop();
  channel.finish();

  Figures figures = trial.figures<Record<8>>(gather(launcher, totals.get(), blocks * 256));
  figures["mrecords_per_s"] *= static_cast<double>(ids) / static_cast<double>(trial.read().count);
  return figures;
}

}  // namespace bench
