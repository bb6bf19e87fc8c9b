#include <cooperative_groups.h>

#include <hoststream/launch.cuh>

#include "support/samples.cuh"

namespace cg = cooperative_groups;

namespace {

using Wide = Sample<64>;

__device__ u32 global_rank() { return static_cast<u32>(cg::this_grid().thread_rank()); }

/// Lanes reach three different pushes, in different iterations.
template <class Sink>
__device__ void push_divergently(Sink& sink, u32 each) {
  const u32 me = global_rank();
  for (u32 turn = 0, sent = 0; sent < each; ++turn) {
    const u32 choice = mix(me, turn) % 5;
    if (choice == 0) {
      sink.push(Wide::make(me, sent++));
    } else if (choice == 1) {
      __nanosleep(me % 64);
      sink.push(Wide::make(me, sent++));
    } else if (me % 32 == turn % 32) {
      __nanosleep(100);
      sink.push(Wide::make(me, sent++));
    }
  }
}

__global__ void divergent(Writer<Wide> out, u32 each, Path path) {
  __shared__ Stage<Wide> stage;
  if (path == Path::plain) {
    push_divergently(out, each);
  } else {
    BufferedWriter buffered(cg::this_thread_block(), out, stage);
    push_divergently(buffered, each);
  }
}

__global__ void reconverging(Writer<Item> out, u32* pushed) {
  __shared__ Stage<Item, 512> stage;
  BufferedWriter buffered(cg::this_thread_block(), out, stage);
  const u32 me = global_rank();
  u32 sent = 0;
  for (u32 turn = 0; turn < 40; ++turn) {
    if (mix(me, turn) % 4 == 0) buffered.push(Item::make(me, sent++));
    __syncwarp();
    if (mix(turn, me) % 97 == 0) buffered.flush();
    __syncwarp();
  }
  pushed[me] = sent;
}

template <u32 Lanes>
__global__ void tiled(Writer<Wide> out, u32 each) {
  __shared__ Stage<Wide, 512> stages[64 / Lanes];
  const auto tile = cg::tiled_partition<Lanes>(cg::this_thread_block());
  BufferedWriter buffered(tile, out, stages[threadIdx.x / Lanes]);
  for (u32 i = 0; i < each; ++i) buffered.push(Wide::make(global_rank(), i));
}

template <class Group>
__device__ void count_rounds(const Group& group, Writer<Item> out, u32* rounds) {
  u32 round = 0;
  for (; !out.stop_requested(group); ++round) {
    if (round == 100 && global_rank() == 0) out.push(Item::make(0, 0));
    group.sync();
  }
  rounds[global_rank()] = round;
}

__global__ void loop_in_groups(Writer<Item> out, u32* rounds, u32 group_size) {
  if (group_size == 8) {
    count_rounds(cg::tiled_partition<8>(cg::this_thread_block()), out, rounds);
  } else if (group_size == blockDim.x) {
    count_rounds(cg::this_thread_block(), out, rounds);
  } else {
    count_rounds(cg::this_grid(), out, rounds);
  }
}

}  // namespace

TEST_SUITE_BEGIN("gpu-groups");

TEST_CASE("divergent and partial warps push from 1-D, 2-D and 3-D blocks") {
  const Path path = either_path();
  for (const dim3 block : {dim3(1), dim3(33), dim3(7, 9), dim3(5, 3, 7), dim3(16, 16, 2)}) {
    const dim3 grid(2, 3, 2);
    Rig<Wide> rig({.capacity_bytes = 32 << 10, .partitions = 3},
                  Grid{12, block.x * block.y * block.z});
    rig.ledger.listen_to(rig.channel);
    divergent<<<grid, block, 0, rig.producers.stream()>>>(rig.channel.writer(), 20, path);
    rig.finish();
    rig.ledger.check_complete(20);
  }
}

TEST_CASE("lanes that meet again after each step push and flush sparsely") {
  Rig<> rig({.capacity_bytes = 4096}, Grid{3, 128});
  u32* pushed = mapped<u32>(rig.grid.size());
  rig.ledger.listen_to(rig.channel);
  reconverging<<<3, 128, 0, rig.producers.stream()>>>(rig.channel.writer(), pushed);
  const u64 delivered = rig.finish().delivered;
  CHECK(delivered == std::accumulate(pushed, pushed + rig.grid.size(), u64{0}));
  rig.ledger.check_gapless();
}

TEST_CASE("a warp, a part of one or a single lane can be a BufferedWriter's group") {
  for (const auto kernel : {tiled<32>, tiled<4>, tiled<1>}) {
    Rig<Wide> rig({.capacity_bytes = 32 << 10}, Grid{6, 64});
    rig.ledger.listen_to(rig.channel);
    kernel<<<6, 64, 0, rig.producers.stream()>>>(rig.channel.writer(), 37);
    rig.finish();
    rig.ledger.check_complete(37);
  }
}

TEST_CASE("tiles, blocks and cooperative grids each leave a loop together") {
  constexpr u32 blocks = 20;
  constexpr u32 threads = 96;
  for (u32 group_size : {8U, threads, blocks * threads}) {
    Rig<> rig;
    rig.channel.subscribe([&](const Item&) { rig.channel.request_stop(); });
    auto out = rig.channel.writer();
    u32* rounds = mapped<u32>(std::size_t{blocks} * threads);
    void* arguments[] = {&out, static_cast<void*>(&rounds), &group_size};
    REQUIRE_CUDA(cudaLaunchCooperativeKernel(loop_in_groups, blocks, threads, arguments, 0,
                                             rig.producers.stream()));
    rig.finish();
    u32 disagreed = 0;
    for (u32 i = 0; i < blocks * threads; ++i) {
      disagreed += rounds[i] != rounds[i - i % group_size] ? 1 : 0;
    }
    CHECK(disagreed == 0);
    CHECK(rounds[0] > 100);
  }
}

TEST_CASE("a CPU channel's writer is cancelled in a kernel, and a CUDA one throws on the host") {
  const Path path = any_path();
  Producers producers;
  const Answers answers(crowd());
  Channel<Item> on_cpu({.backend = hoststream::Backend::cpu});
  producers.launch(crowd(), Flood<>{on_cpu.writer(), answers, 3, path});
  CHECK_SAYS(thrown<std::logic_error>([&] { producers.finish(on_cpu); }), "kernels cannot push");
  REQUIRE_CUDA(cudaStreamSynchronize(producers.stream()));
  CHECK(answers.total().cancelled == crowd().size());

  Channel<Item> on_gpu(under_test());
  CHECK_SAYS(thrown<std::logic_error>([&] { on_gpu.writer().push({}); }), "used on the host");
  CHECK_THROWS_AS(Writer<Item>(on_gpu.writer().handle()), std::logic_error);
}

TEST_SUITE_END();
