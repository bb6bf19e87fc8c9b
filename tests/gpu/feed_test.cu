#include <cooperative_groups.h>

#include <future>

#include "support/readable.hpp"
#include "support/relay.cuh"

namespace cg = cooperative_groups;

namespace {

template <u32 Lanes>
__global__ void echo_by_tiles(Reader<Item> feed, Writer<Item> out) {
  __shared__ Item items[64 / Lanes][Lanes];
  const auto tile = cg::tiled_partition<Lanes>(cg::this_thread_block());
  const u32 mine = threadIdx.x / Lanes;
  const Reader<Item> in = feed.partition(mine);
  while (const auto got = in.read(tile, items[mine], Lanes)) {
    for (u32 i = 0; tile.thread_rank() == 0 && i < got.count; ++i) out.push(items[mine][i]);
  }
}

__global__ void echo_by_lanes(Reader<Item> feed, Writer<Item> out) {
  const Reader<Item> in = feed.partition(threadIdx.x);
  for (Item item; in.read(item);) out.push(item);
}

/// Checks every record against its place in the partition, at the link's rate.
__global__ void check_at_speed(Reader<Item> in, u64* wrong) {
  __shared__ Item items[1500];
  const auto block = cg::this_thread_block();
  u32 next = 0;
  while (const auto got = in.read(block, items, 1500)) {
    for (u32 i = block.thread_rank(); i < got.count; i += block.size()) {
      const Item right = Item::make(blockIdx.x, next + i);
      for (u32 k = 0; k < Item::length; ++k) {
        if (items[i].parts[k] != right.parts[k]) *wrong = 1;
      }
    }
    next += got.count;
  }
}

__global__ void trap_after_three(Reader<Item> in, Flag go_on) {
  Item item;
  for (int i = 0; i < 3 && in.read(item);) ++i;
  go_on.await();
  __trap();
}

__global__ void trap_after_a_message(Writer<hoststream::Message> out, Flag go_on) {
  out.push(cg::tiled_partition<8>(cg::this_thread_block()), {"last words", 10});
  go_on.await();
  __trap();
}

}  // namespace

TEST_SUITE_BEGIN("gpu-feeds");

TEST_CASE("a warp, a part of one or a lane reads its own partition while the others wait") {
  for (const auto& [kernel, partitions] :
       {std::pair{&echo_by_tiles<32>, 2}, {&echo_by_tiles<8>, 8}, {&echo_by_lanes, 64}}) {
    CAPTURE(partitions);
    Relay<> relay({.capacity_bytes = 40 * sizeof(Item), .partitions = partitions});
    relay.ledger.listen_to(relay.channel);
    kernel<<<1, 64, 0, relay.producers.stream()>>>(relay.feed.reader(), relay.channel.writer());
    for (int p = 0; p < partitions; ++p) {
      relay.feed.write(relay.samples(100, p), p);
      REQUIRE(eventually([&] { return relay.channel.stats().delivered == 100ULL * (p + 1); }));
    }
    relay.check_echoed(100);
  }
}

TEST_CASE("blocks that read at full speed never see a stale or torn record") {
  for (const std::size_t capacity : {4 << 10, 256 << 10}) {
    Producers producers;
    Feed<Item> feed({.capacity_bytes = capacity, .partitions = 4});
    u64* wrong = mapped<u64>();
    check_at_speed<<<4, 256, 0, producers.stream()>>>(feed.reader(), wrong);
    const u32 each = light_run() ? 5000 : capacity * 64;
    const auto fill = [&](int p) {
      for (u32 next = 0; next < each;) {
        auto room = feed.reserve(std::min(each - next, 1 + mix(next, p) % 3000), p);
        for (Item& item : room) item = Item::make(p, next++);
        room.commit(room.size());
      }
    };
    {
      const std::array threads{std::jthread(fill, 0), std::jthread(fill, 1), std::jthread(fill, 2),
                               std::jthread(fill, 3)};
    }
    CHECK(feed.finish(producers.stream()) == FeedStats{4ULL * each, 4ULL * each});
    CHECK(*wrong == 0);
  }
}

TEST_CASE("a trap wakes a blocked writer with the CUDA error, though nothing is watched") {
  if (!in_own_process()) return;
  Producers producers;
  Feed<Item> feed({.capacity_bytes = 8 * sizeof(Item)});
  const Flag go_on;
  trap_after_three<<<1, 1, 0, producers.stream()>>>(feed.reader(), go_on);
  auto writer = std::async(std::launch::async, [&] { feed.write(Relay<>::samples(100)); });
  REQUIRE(eventually([&] { return feed.stats().written == 11; }));
  go_on.raise();
  CHECK_SAYS(thrown<hoststream::Error>([&] { writer.get(); }), "cudaErrorLaunchFailure");
  CHECK_THROWS_AS(feed.finish(producers.stream()), hoststream::Error);
  CHECK(feed.stats() == FeedStats{11, 3});
}

TEST_CASE("a trap makes the descriptor readable, after the saved message") {
  if (!in_own_process()) return;
  Producers producers;
  Channel<hoststream::Message> channel(under_test());
  const Flag go_on;
  trap_after_a_message<<<1, 8, 0, producers.stream()>>>(channel.writer(), go_on);
  REQUIRE(becomes_readable(channel.fd()));
  const auto lease = channel.receive(0s);
  CHECK_FALSE(readable(channel.fd()));
  go_on.raise();
  REQUIRE(becomes_readable(channel.fd()));
  CHECK_THROWS_AS(std::ignore = channel.receive(0s), hoststream::Error);
  const hoststream::Message message = *lease.begin();
  CHECK(std::string(message.begin(), message.end()) == "last words");
}

TEST_CASE("with blocking launches, an open feed is refused and a closed one is read") {
  if (in_batch_mode() || !in_own_process({"CUDA_LAUNCH_BLOCKING=1"})) return;
  Relay<> relay;
  relay.ledger.listen_to(relay.channel);
  CHECK_SAYS(thrown<hoststream::Error>([&] { relay.echo(); }), "CUDA_LAUNCH_BLOCKING=1");
  relay.write_all(100);
  relay.feed.close();
  relay.echo();
  relay.check_echoed(100);
}

TEST_CASE("a feed goes on while another thread sits in cudaFree") {
  if (in_batch_mode()) return;
  Relay<> relay({.capacity_bytes = 4096});
  relay.ledger.listen_to(relay.channel);
  void* memory = nullptr;
  REQUIRE_CUDA(cudaMalloc(&memory, 1 << 20));
  relay.echo();
  auto freed = std::async(std::launch::async, cudaFree, memory);
  CHECK(freed.wait_for(100ms) == std::future_status::timeout);
  relay.write_all(2000);
  relay.check_echoed(2000);
  CHECK(freed.get() == cudaSuccess);
}

TEST_SUITE_END();
