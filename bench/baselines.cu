// What people write without the library, and the ceilings of the link and of one core.
#include "gpu.cuh"

namespace bench {
namespace {

using hoststream::Backend;

/// Pinning takes longer than a run, so all baselines share one buffer on each side.
struct Buffers {
  static constexpr std::size_t bytes = 1024 * MiB;
  std::shared_ptr<char[]> host = pinned<char>(bytes);
  std::shared_ptr<char[]> device = app::Launcher(Backend::cuda).allocate<char>(bytes);

  static Buffers& get() {
    static Buffers buffers;
    return buffers;
  }
};

Figures copy_rate(void* to, const void* from, std::size_t bytes) {
  app::Launcher launcher(Backend::cuda);
  const double start = now();
  launcher.copy(to, from, bytes);
  return {{"gb_per_s", static_cast<double>(bytes) / (now() - start) / 1e9}};
}

template <class Work>
void time_on_threads(Trial& trial, int count, Work work) {
  run_on_threads(trial, count, work);
  trial.stop();
}

/// Writes records `first` onwards a word for each thread, which is coalesced at any record size.
template <class R>
__global__ void fill(R* out, u32 first, u32 count) {
  for (u32 i = blockIdx.x * blockDim.x + threadIdx.x; i < count * R::length;
       i += gridDim.x * blockDim.x) {
    out[i / R::length].words[i % R::length] =
        R::make(first + i / R::length).words[0] + i % R::length;
  }
}

template <class R>
void launch_fill(R* out, u32 first, u32 count, cudaStream_t stream) {
  fill<<<std::min(2048U, (count * R::length + 1023) / 1024), 256, 0, stream>>>(out, first, count);
  check(cudaGetLastError());
}

template <class R>
struct TextbookRing {
  R* records;
  u32* flags;
  Line* tail;
  Line* device;  // The claims, a copy of the tail, and when that was last refreshed.
  u32 capacity;
};

/// A claim, a fence and a flag for each record. Waiters share one read of the host's tail.
template <class R>
__global__ void textbook(TextbookRing<R> ring, u32 count) {
  const u64 deadline = app::producer_time() + patience_ns;
  for (u32 turn = blockIdx.x * blockDim.x + threadIdx.x; turn < count;
       turn += gridDim.x * blockDim.x) {
    const u64 place = atomicAdd(&ring.device[0].word, 1);
    while (place >= ring.device[1].read() + ring.capacity) {
      const u64 time = app::producer_time();
      const u64 refreshed = ring.device[2].read();
      if (time > deadline) return;
      if (time > refreshed + 2000 &&
          atomicCAS(&ring.device[2].word, refreshed, time) == refreshed) {
        atomicMax(&ring.device[1].word, ring.tail->read());
      }
      __nanosleep(500);
    }
    const u32 slot = place & (ring.capacity - 1);
    using Wide = std::conditional_t<sizeof(R) % 16 == 0, uint4, R>;
    const R record = R::make(turn);
    for (u32 i = 0; i * sizeof(Wide) < sizeof(R); ++i) {
      Wide part;
      memcpy(&part, reinterpret_cast<const char*>(&record) + i * sizeof part, sizeof part);
      reinterpret_cast<Wide*>(ring.records + slot)[i] = part;
    }
    __threadfence_system();
    *static_cast<volatile u32*>(ring.flags + slot) = place + 1;
  }
}

template <class R>
Figures measure_textbook(const Setup& setup) {
  app::Launcher launcher(Backend::cuda);
  const auto capacity = static_cast<u32>(setup.ring_bytes() / sizeof(R));
  const auto count = static_cast<u32>(setup.bytes / sizeof(R));
  const auto tail = pinned<Line>(1);
  const auto device = launcher.allocate<Line>(3);
  launcher.copy(device.get(), std::array<Line, 3>{}.data(), 3 * sizeof(Line));
  auto* records = reinterpret_cast<R*>(Buffers::get().host.get());
  const TextbookRing<R> ring{records, reinterpret_cast<u32*>(records + capacity), tail.get(),
                             device.get(), capacity};
  std::fill_n(ring.flags, capacity, 0);
  const int blocks = hoststream::resident_blocks(
      textbook<R>, 256,
      {.free_multiprocessors = 0, .blocks_per_multiprocessor = std::max(1, setup.blocks_each)});
  const bool lone = setup.blocks_each == 0;

  Trial trial(1);
  trial.start();
  textbook<<<lone ? 1 : blocks, lone ? 1 : 256, 0, launcher.streams().front()>>>(ring, count);
  for (u32 done = 0; done < count;) {
    // Scanning a run of flags first lets the reads of its records overlap.
    const u32 slot = done & (capacity - 1);
    const u32 most = std::min({count - done, capacity - slot, capacity / 32});
    u32 ready = 0;
    spin_until([&] {
      while (ready < most && std::atomic_ref(ring.flags[slot + ready]).load() == done + ready + 1) {
        ++ready;
      }
      return ready != 0;
    });
    trial.readings[0].add(records + slot, ready);
    std::atomic_ref(tail[0].word).store(done += ready, std::memory_order_release);
  }
  trial.stop();
  launcher.wait();
  return trial.figures<R>(expected_total<R>(count));
}

/// Each consumer thread has two buffers and two streams: it reads one batch while the next is
/// produced and copied.
template <class R>
Figures measure_relaunch(const Setup& setup) {
  const auto batch = static_cast<u32>(setup.batch_bytes / sizeof(R));
  const auto batches = static_cast<u32>(setup.bytes / setup.batch_bytes);
  const auto threads = static_cast<u32>(setup.partitions);
  std::vector<std::unique_ptr<app::Launcher>> streams(std::size_t{2} * threads);
  for (auto& stream : streams) stream = std::make_unique<app::Launcher>(Backend::cuda);
  auto* host = reinterpret_cast<R*>(Buffers::get().host.get());
  auto* device = reinterpret_cast<R*>(Buffers::get().device.get());

  Trial trial(setup.partitions);
  time_on_threads(trial, setup.partitions, [&](u32 me) {
    const auto buffer_of = [&](u32 number) { return number % (2 * threads); };
    const auto start = [&](u32 number) {
      if (number >= batches) return;
      const std::size_t offset = std::size_t{buffer_of(number)} * batch;
      cudaStream_t stream = streams[buffer_of(number)]->streams().front();
      launch_fill(device + offset, number * batch, batch, stream);
      check(cudaMemcpyAsync(host + offset, device + offset, setup.batch_bytes, cudaMemcpyDefault,
                            stream));
    };
    start(me);
    for (u32 number = me; number < batches; number += threads) {
      start(number + threads);
      streams[buffer_of(number)]->wait();
      trial.readings[me].add(host + std::size_t{buffer_of(number)} * batch, batch);
    }
  });
  return trial.figures<R>(expected_total<R>(batches * batch));
}

template <class R>
Figures measure_at_end(const Setup& setup) {
  app::Launcher launcher(Backend::cuda);
  const auto share = static_cast<u32>(setup.bytes / sizeof(R) / setup.partitions);
  const u32 count = share * setup.partitions;
  auto* host = reinterpret_cast<R*>(Buffers::get().host.get());
  auto* device = reinterpret_cast<R*>(Buffers::get().device.get());
  std::atomic<bool> copied{false};

  Trial trial(setup.partitions);
  time_on_threads(trial, setup.partitions, [&](int me) {
    if (me == 0) {
      cudaStream_t stream = launcher.streams().front();
      launch_fill(device, 0, count, stream);
      check(cudaMemcpyAsync(host, device, count * sizeof(R), cudaMemcpyDefault, stream));
      launcher.wait();
      copied = true;
    }
    spin_until([&] { return copied.load(); });
    trial.readings[me].add(host + std::size_t{share} * me, share);
  });
  return trial.figures<R>(expected_total<R>(count));
}

}  // namespace

Figures memcpy_rate(const Setup& setup) {
  return copy_rate(Buffers::get().host.get(), Buffers::get().device.get(), setup.bytes);
}

Figures upload_rate(const Setup& setup) {
  return copy_rate(Buffers::get().device.get(), Buffers::get().host.get(), setup.bytes);
}

/// The GPU fills a ring's worth of pinned memory again and again, and only the reading is timed.
Figures one_core_rate(const Setup& setup) {
  app::Launcher launcher(Backend::cuda);
  const Buffers& buffers = Buffers::get();
  const auto* words = reinterpret_cast<const u64*>(buffers.host.get());
  const std::size_t count = setup.ring_bytes() / sizeof(u64);
  double seconds = 0;
  std::size_t bytes = 0;
  for (; bytes < setup.bytes; bytes += setup.ring_bytes()) {
    const u64 value = bytes / setup.ring_bytes() % 256;
    check(cudaMemsetAsync(buffers.device.get(), static_cast<int>(value), setup.ring_bytes(),
                          launcher.streams().front()));
    launcher.copy(buffers.host.get(), buffers.device.get(), setup.ring_bytes());
    const double start = now();
    const u64 sum = sum_of(words, count);
    seconds += now() - start;
    if (sum != value * 0x0101010101010101 * count) throw std::runtime_error("a copy was wrong");
  }
  return {{"gb_per_s", static_cast<double>(bytes) / seconds / 1e9}};
}

Figures textbook_rate(const Setup& setup) {
  if (setup.blocks_each == 0) return measure_textbook<Record<8>>(setup);
  return with_record(setup, [&]<class R>(R) { return measure_textbook<R>(setup); });
}

Figures relaunch_rate(const Setup& setup) {
  return with_record(setup, [&]<class R>(R) { return measure_relaunch<R>(setup); });
}

Figures at_end_rate(const Setup& setup) {
  return with_record(setup, [&]<class R>(R) { return measure_at_end<R>(setup); });
}

}  // namespace bench
