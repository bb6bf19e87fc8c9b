// What needs nvcc and a GPU: groups, streams, the launch helpers, frames and __half.
#include <cooperative_groups.h>
#include <cuda_fp16.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <hoststream/feed.hpp>
#include <hoststream/frames.hpp>
#include <hoststream/launch.cuh>
#include <hoststream/npy.hpp>
#include <numeric>

#include "check.hpp"

namespace {

using namespace std::chrono_literals;
using namespace hoststream;
namespace cg = cooperative_groups;

constexpr int threads = 64;

struct Stream {
  Stream() { CHECK(cudaStreamCreateWithFlags(&id, cudaStreamNonBlocking) == cudaSuccess); }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { cudaStreamDestroy(id); }

  cudaStream_t id = nullptr;
};

/// A channel, and all that it has delivered.
template <class T>
struct Collected {
  explicit Collected(Mode mode = Mode::zerocopy) : channel({.mode = mode, .device = 0}) {
    channel.subscribe([this](const T& record) { seen.push_back(record); });
  }

  std::vector<T> seen;
  Channel<T> channel;
};

std::vector<int> numbers_below(int count) {
  std::vector<int> numbers(count);
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

/// Pushes each number below 4 * threads, a quarter in each way.
__global__ void push_numbers(Writer<int> out, unsigned long long handle) {
  __shared__ Stage<int> block_stage;
  __shared__ Stage<int, 256> tile_stages[threads / 32];
  const auto block = cg::this_thread_block();
  const int rank = static_cast<int>(threadIdx.x);
  out.push(rank);
  Writer<int>(handle).push(threads + rank);
  {
    BufferedWriter buffered(block, out, block_stage);
    buffered.push(2 * threads + rank);
    buffered.flush();
  }
  BufferedWriter buffered(cg::tiled_partition<32>(block), out, tile_stages[rank / 32]);
  buffered.push(3 * threads + rank);
}

void kernels_push_in_both_modes() {
  for (const Mode mode : {Mode::zerocopy, Mode::batch}) {
    Collected<int> got(mode);
    const Writer<int> out = got.channel.writer();
    CHECK_THROWS(std::logic_error, out.push(0));
    push_numbers<<<1, threads>>>(out, out.handle());
    CHECK(got.channel.finish(0).delivered == 4 * threads);
    std::sort(got.seen.begin(), got.seen.end());
    CHECK(got.seen == numbers_below(4 * threads));
  }
}

__global__ void push_one(Writer<int> out, int value) { out.push(value); }

void streams_are_values_ranges_or_zero() {
  const Stream first;
  const Stream second;
  Collected<int> got;
  push_one<<<1, 1>>>(got.channel.writer(), 0);
  got.channel.drain(0);
  push_one<<<1, 1, 0, first.id>>>(got.channel.writer(), 1);
  CHECK(got.channel.drain_for(60s, first.id) && got.seen == numbers_below(2));
  push_one<<<1, 1, 0, second.id>>>(got.channel.writer(0), 2);
  got.channel.close(first.id, second.id);
  CHECK(got.channel.finish_for(60s, std::vector{first.id, second.id}).has_value());
  CHECK(got.channel.finish(second.id).delivered == 3 && got.seen == numbers_below(3));
}

/// For one warp. The messages are "a", "ab" and "abc".
__global__ void push_messages(Writer<Message> out) {
  __shared__ char text[32];
  const auto block = cg::this_thread_block();
  text[threadIdx.x] = static_cast<char>('a' + threadIdx.x);
  out.push(block, {text, 1});
  out.push(cg::tiled_partition<32>(block), {text, 2});
  if (threadIdx.x == 0 && out.max_size() == Message::max_size) {
    out.push(cg::coalesced_threads(), {text, 3});
  }
}

void groups_push_messages() {
  std::vector<std::string> seen;
  Channel<Message> channel;
  channel.subscribe([&](Message message) { seen.emplace_back(message.begin(), message.end()); });
  push_messages<<<1, 32>>>(channel.writer());
  channel.finish(0);
  std::sort(seen.begin(), seen.end());
  CHECK(seen == std::vector<std::string>{"a", "ab", "abc"});
}

__global__ void await_stop(Writer<int> out) {
  const auto grid = cg::this_grid();
  const auto block = cg::this_thread_block();
  if (grid.thread_rank() == 0) out.push(0);
  while (!out.stop_requested(grid)) {
  }
  while (!out.stop_requested(block)) {
  }
  while (!out.stop_requested(cg::tiled_partition<32>(block))) {
  }
  while (!out.stop_requested(cg::coalesced_threads())) {
  }
  while (!out.stop_requested()) {
  }
  if (grid.thread_rank() == 0) out.push(1);
}

void every_group_sees_a_stop() {
  Channel<int> channel;
  channel.subscribe([&](int) { channel.request_stop(); });
  Writer<int> out = channel.writer();
  void* arguments[] = {&out};
  CHECK(cudaLaunchCooperativeKernel(await_stop, 2, threads, arguments) == cudaSuccess);
  CHECK(channel.finish(0).delivered == 2);
}

/// For one warp. Passes every record on, whichever read has brought it.
__global__ void echo(Reader<int> in, Writer<int> out) {
  __shared__ int values[32];
  const auto block = cg::this_thread_block();
  const auto pass_on = [&](ReadResult got) {
    if (threadIdx.x < got.count) out.push(values[threadIdx.x]);
    return !got.ended;
  };
  if (threadIdx.x == 0) {
    const Reader<int> same = Reader<int>(in.handle()).partition(in.partitions() - 1);
    int value = 0;
    if (same.read(value)) out.push(value);
    if (same.try_read(value)) out.push(value);
    if (same.read(cg::coalesced_threads(), values, 1)) out.push(values[0]);
  }
  block.sync();
  pass_on(in.try_read(cg::tiled_partition<32>(block), values, 32));
  while (pass_on(in.read(block, values, 32))) {
  }
}

void a_resident_kernel_reads_a_feed() {
  const Stream stream;
  preload(echo, push_one);
  Collected<int> got;
  Feed<int> feed(got.channel);
  echo<<<1, 32, 0, stream.id>>>(feed.reader(), got.channel.writer());
  feed.watch(stream.id);
  CHECK(feed.write(numbers_below(1000)));
  CHECK(feed.finish_for(60s, stream.id).has_value());
  CHECK(feed.finish(stream.id) == FeedStats{.written = 1000, .read = 1000});
  std::sort(got.seen.begin(), got.seen.end());
  CHECK(got.seen == numbers_below(1000));
}

void resident_blocks_leave_room() {
  constexpr ResidentOptions defaults;
  static_assert(defaults.free_multiprocessors == 1 && defaults.blocks_per_multiprocessor == 1 &&
                defaults.shared_bytes == 0);
  const DeviceInfo gpu = describe_device();
  CHECK(gpu.index == 0 && !gpu.name.empty() && gpu.compute_capability >= 70);
  CHECK(resident_blocks(push_one, threads) == gpu.multiprocessors - 1);
  CHECK(resident_blocks(
            push_one, threads,
            {.free_multiprocessors = 0, .blocks_per_multiprocessor = 2, .shared_bytes = 16}) ==
        2 * gpu.multiprocessors);
  CHECK_THROWS(std::invalid_argument, resident_blocks(push_one, 0));
}

void textures_are_copied_to_and_from() {
  const std::vector<float> start{1, 2, 3, 4, 5, 6};
  frames::Texture<float> array({3, 2});
  frames::Texture<float> pitched({3, 2}, {.storage = frames::Storage::pitched,
                                          .filter = frames::Filter::point,
                                          .read = frames::Read::as_stored,
                                          .edge = frames::Edge::zero});
  HAS_TYPE(array.object(), cudaTextureObject_t);
  HAS_TYPE(array.array(), cudaArray_t);
  CHECK(array.extent() == frames::Extent(3, 2) && array.array() != nullptr &&
        array.view().data == nullptr);
  CHECK(pitched.array() == nullptr && pitched.view().pitch_bytes >= 3 * sizeof(float));

  std::vector<float> by_pointer(6);
  std::vector<float> by_view(6);
  frames::copy(array, start, nullptr);
  frames::copy(pitched.view(), array.array(), nullptr);
  frames::copy(by_pointer.data(), pitched, nullptr);
  frames::copy(frames::View{by_view.data(), array.extent()}, array, nullptr);
  CHECK(cudaStreamSynchronize(nullptr) == cudaSuccess && by_pointer == start && by_view == start);
  CHECK_THROWS(std::invalid_argument, frames::copy(array, std::vector<float>(5), nullptr));
  CHECK_THROWS(std::invalid_argument, frames::Texture<float>({0, 2}));
  CHECK(frames::Texture<uchar4>({2, 2, 2}).extent().volume);
  CHECK(frames::Texture<std::array<std::int16_t, 2>>({2, 2}).extent().size() == 4);
}

__global__ void sample(cudaTextureObject_t now, cudaTextureObject_t before, Writer<int> out) {
  out.push(10 * tex2D<unsigned char>(now, 1.5F, 0.5F) + tex2D<unsigned char>(before, 1.5F, 0.5F));
}

void a_queue_hands_out_frames_and_their_history() {
  const Stream stream;
  frames::FrameQueue<std::uint8_t> queue(
      {2, 2}, {.texture = {.filter = frames::Filter::point, .read = frames::Read::as_stored},
               .slots = 3,
               .history = 1});
  CHECK(queue.ready() && queue.extent() == frames::Extent(2, 2));
  Collected<int> got;
  for (std::uint8_t number = 0; number < 3; ++number) {
    const frames::View<std::uint8_t> staging = queue.staging();
    staging(1, 0) = number + 1;
    queue.submit(stream.id, [&](const frames::Frame& frame) {
      CHECK(frame.number() == number);
      sample<<<1, 1, 0, stream.id>>>(frame.texture(), frame.texture(1), got.channel.writer());
    });
  }
  got.channel.finish(stream.id);
  CHECK(got.seen == std::vector{11, 21, 32});
}

struct Weight {
  __half value;
};
HOSTSTREAM_FIELDS(Weight, value);

__global__ void push_weight(Writer<Weight> out) { out.push({__float2half(1.5F)}); }

void a_half_is_stored_as_f2() {
  const auto path = std::filesystem::temp_directory_path() /
                    ("hoststream-api-half-" + std::to_string(getpid()) + ".npy");
  Channel<Weight> channel;
  npy_sink<Weight>(path, {.overwrite = true}).attach(channel);
  push_weight<<<1, 1>>>(channel.writer());
  channel.finish(0);
  std::ifstream file(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(file), {});
  std::filesystem::remove(path);
  CHECK(bytes.find("'<f2'") != std::string::npos && bytes.ends_with(std::string{'\x00', '\x3e'}));
}

const bool added = api::add(
    {.name = "gpu",
     .cases = {kernels_push_in_both_modes, streams_are_values_ranges_or_zero, groups_push_messages,
               every_group_sees_a_stop, a_resident_kernel_reads_a_feed, resident_blocks_leave_room,
               textures_are_copied_to_and_from, a_queue_hands_out_frames_and_their_history,
               a_half_is_stored_as_f2},
     .needs_gpu = true});

}  // namespace
