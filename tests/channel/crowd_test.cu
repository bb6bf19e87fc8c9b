// Many channels in one process: the threads that they take, and that none holds up another.
#include <unistd.h>

#include <array>
#include <future>
#include <list>
#include <set>

#include "support/footprint.hpp"
#include "support/readable.hpp"
#include "support/relay.cuh"
#include "support/stall_log.hpp"

namespace {

/// The threads that the library may run for all channels and feeds together.
constexpr long shared_threads = 4;
constexpr std::size_t small_ring = 1024;

/// Counts the threads that have been started since it was made.
class NewThreads {
 public:
  NewThreads() {
    // CUDA starts threads of its own with the first stream, and a sanitizer with the first thread.
    const Producers first_stream;
    pid_t first = 0;
    std::thread([&] { first = gettid(); }).join();
    const std::string entry = "/proc/self/task/" + std::to_string(first);
    REQUIRE(eventually([&] { return !std::filesystem::exists(entry); }));
    before_ = footprint::threads();
  }

  [[nodiscard]] long count() const { return footprint::threads() - before_; }

  /// A thread that has been joined is listed for a moment longer, so this waits.
  void check_at_most(long most) const {
    eventually([&] { return count() <= most; });
    CHECK(count() <= most);
  }

 private:
  long before_ = 0;
};

/// Leaves all channels without work for so long that the library may put their threads to sleep.
void stay_idle() { std::this_thread::sleep_for(50ms); }

/// Makes rigs with small rings and one producer for each partition.
std::list<Rig<>> small_rigs(int count, int partitions = 1) {
  std::list<Rig<>> rigs;
  for (int i = 0; i < count; ++i) {
    rigs.emplace_back(hoststream::Options{.capacity_bytes = small_ring, .partitions = partitions},
                      Grid{static_cast<u32>(partitions), 1});
  }
  return rigs;
}

int many_rigs() { return footprint::sanitized ? 8 : 32; }

/// Has each producer of a rig push the sample with this number.
void push_sample(Rig<>& rig, u32 number) { rig.flood(1, Path::plain, number); }

/// Takes one lease into the rig's ledger.
hoststream::Lease<Item> receive_into_ledger(Rig<>& rig, hoststream::Seconds timeout = 10s) {
  auto lease = rig.channel.receive(timeout);
  for (const Item& item : lease) rig.ledger.see(item);
  return lease;
}

void check_all_complete(std::list<Rig<>>& rigs, u32 each) {
  for (Rig<>& rig : rigs) {
    CHECK(rig.finish() == Stats{.delivered = u64{each} * rig.grid.size()});
    rig.ledger.check_complete(each);
  }
}

enum class BlockedIn : unsigned char { callback, on_end, on_stall };

/// Channels that are stuck in the user's code until this is destroyed. There are more of them than
/// shared threads, so a pool of those cannot hide the problem.
class BlockedChannels {
 public:
  explicit BlockedChannels(BlockedIn where) {
    const auto block_if = [this, where](BlockedIn here) {
      if (here != where) return;
      ++blocked_;
      released_.wait(false);
    };
    const hoststream::Options options{
        .capacity_bytes = small_ring,
        .stall_timeout = 10ms,
        .on_stall = [=](const hoststream::Stall&) { block_if(BlockedIn::on_stall); }};
    for (int i = 0; i < count; ++i) {
      Rig<>& rig = rigs_.emplace_back(options, Grid{});
      // Without a subscriber the record waits, and that is a stall.
      if (where != BlockedIn::on_stall) {
        rig.channel.subscribe([=](const Item&) { block_if(BlockedIn::callback); },
                              {.on_end = [=](const Stats&) { block_if(BlockedIn::on_end); }});
      }
      push_sample(rig, 0);
      rig.producers.wait();
      if (where == BlockedIn::on_end) rig.channel.close();
    }
    CHECK(eventually([&] { return blocked_ >= count; }));
  }
  BlockedChannels(const BlockedChannels&) = delete;
  BlockedChannels& operator=(const BlockedChannels&) = delete;
  ~BlockedChannels() {
    released_ = true;
    released_.notify_all();
  }

 private:
  static constexpr int count = 2 * shared_threads;
  std::atomic<int> blocked_{0};
  std::atomic<bool> released_{false};
  std::list<Rig<>> rigs_;
};

}  // namespace

TEST_SUITE_BEGIN("crowd");

TEST_CASE("a thousand idle channels take one thread a partition and a few more, and leave none") {
  if (!in_own_process()) return;
  const NewThreads threads;
  {
    std::list<Channel<Item>> channels;
    long partitions = 0;
    for (int i = 0; i < (footprint::sanitized ? 100 : 1000); ++i) {
      Channel<Item>& channel = channels.emplace_back(
          under_test({.capacity_bytes = small_ring, .partitions = i % 50 == 0 ? 3 : 1}));
      partitions += channel.partitions();
      // Some have a subscriber, some are pulled, and the rest have not been used yet.
      if (i % 3 == 0) channel.subscribe([](const Item&) {});
      if (i % 3 != 2) std::ignore = channel.writer();
    }
    stay_idle();
    threads.check_at_most(partitions + shared_threads);
  }
  threads.check_at_most(0);
}

TEST_CASE("a feed adds no thread of its own, even if it stands alone") {
  if (!in_own_process()) return;
  const NewThreads threads;
  {
    std::list<Feed<Item>> feeds;
    const FeedOptions options{.capacity_bytes = small_ring, .partitions = 2};
    for (int i = 0; i < 50; ++i) std::ignore = feeds.emplace_back(on_its_own(options)).reader();
    threads.check_at_most(shared_threads);

    Channel<Item> channel(under_test({.capacity_bytes = small_ring}));
    for (int i = 0; i < 50; ++i) std::ignore = feeds.emplace_back(channel, options).reader();
    threads.check_at_most(1 + shared_threads);
  }
  threads.check_at_most(0);
}

TEST_CASE("each of many idle channels still calls its subscriber") {
  int partitions = 1;
  SUBCASE("one partition") {}
  SUBCASE("several partitions") { partitions = 5; }
  auto rigs = small_rigs(many_rigs(), partitions);
  for (Rig<>& rig : rigs) rig.ledger.listen_to(rig.channel);
  for (u32 round = 0; round < 2; ++round) {
    stay_idle();
    for (Rig<>& rig : rigs) push_sample(rig, round);
    // Only the counts are read here, since a drain could wake a channel that had missed its record.
    for (Rig<>& rig : rigs) {
      const u64 pushed = u64{round + 1} * rig.grid.size();
      REQUIRE(eventually([&] { return rig.channel.stats().delivered == pushed; }));
    }
  }
  stay_idle();
  check_all_complete(rigs, 2);
}

TEST_CASE("each of many idle channels still answers a receive") {
  bool waiting = false;
  SUBCASE("that comes after the record") {}
  SUBCASE("that has waited all the while") { waiting = true; }
  auto rigs = small_rigs(many_rigs());
  for (u32 round = 0; round < 2; ++round) {
    std::vector<std::future<bool>> received;
    for (Rig<>& rig : rigs) {
      received.push_back(std::async(waiting ? std::launch::async : std::launch::deferred, [&rig] {
        return static_cast<bool>(receive_into_ledger(rig));
      }));
    }
    stay_idle();
    for (Rig<>& rig : rigs) push_sample(rig, round);
    for (auto& one : received) REQUIRE(one.get());
  }
  check_all_complete(rigs, 2);
}

TEST_CASE("each of many idle channels still makes its descriptor readable") {
  auto rigs = small_rigs(many_rigs(), 2);
  std::vector<int> descriptors;
  for (Rig<>& rig : rigs) descriptors.push_back(rig.channel.fd());
  for (u32 round = 0; round < 2; ++round) {
    stay_idle();
    for (Rig<>& rig : rigs) push_sample(rig, round);
    auto fd = descriptors.begin();
    for (Rig<>& rig : rigs) {
      while (rig.ledger.count < u64{round + 1} * rig.grid.size()) {
        REQUIRE(becomes_readable(*fd));
        receive_into_ledger(rig, 0s);
      }
      ++fd;
    }
  }
  stay_idle();
  for (Rig<>& rig : rigs) rig.producers.close(rig.channel);
  for (const int fd : descriptors) CHECK(becomes_readable(fd));
  check_all_complete(rigs, 2);
}

TEST_CASE("each of many idle channels still delivers behind a held lease, and after its release") {
  auto rigs = small_rigs(many_rigs());
  std::vector<hoststream::Lease<Item>> held;
  for (Rig<>& rig : rigs) {
    push_sample(rig, 0);
    REQUIRE(held.emplace_back(receive_into_ledger(rig)));
  }
  stay_idle();
  for (Rig<>& rig : rigs) push_sample(rig, 1);
  for (Rig<>& rig : rigs) REQUIRE(receive_into_ledger(rig));

  // These records do not all fit until the first lease has been given back.
  const u32 more = small_ring / sizeof(Item);
  stay_idle();
  held.clear();
  for (Rig<>& rig : rigs) {
    rig.flood(more, Path::plain, 2);
    while (rig.ledger.count < 2 + more) REQUIRE(receive_into_ledger(rig));
  }
  check_all_complete(rigs, 2 + more);
}

TEST_CASE("releasing a lease of an idle channel frees the producer that waits for room") {
  Rig<> rig({.capacity_bytes = small_ring}, Grid{});
  push_sample(rig, 0);
  auto held = receive_into_ledger(rig);
  const u32 each = 2 * small_ring / sizeof(Item);
  rig.flood(each - 1, Path::plain, 1);
  REQUIRE(eventually([&] { return rig.channel.stats().fill > 0.8; }));
  while (receive_into_ledger(rig, 50ms)) {
  }
  held.release();
  while (rig.ledger.count < each) REQUIRE(receive_into_ledger(rig));
  CHECK(rig.finish() == Stats{.delivered = each});
  rig.ledger.check_complete(each);
}

TEST_CASE("a partition's callbacks stay on one thread across idle periods") {
  constexpr int partitions = 3;
  constexpr u32 rounds = 4;
  // The kernel does not soon give a thread's number to another, as std::thread::id may.
  std::list<std::array<std::set<pid_t>, partitions>> callers;
  auto rigs = small_rigs(4, partitions);
  for (Rig<>& rig : rigs) {
    rig.channel.subscribe_batches([&seen = callers.emplace_back()](Records<Item> records) {
      seen.at(records.partition()).insert(gettid());
    });
  }
  for (u32 round = 0; round < rounds; ++round) {
    for (Rig<>& rig : rigs) {
      for (int p = 0; p < partitions; ++p) {
        rig.producers.launch(Grid{}, Flood<>{rig.channel.writer(p), rig.answers, 1});
      }
      // Neither a drain nor a finish may run callbacks on the calling thread.
      if (round == 1) rig.producers.drain(rig.channel);
      if (round == rounds - 1) CHECK(rig.finish().delivered == rounds * partitions);
    }
    stay_idle();
  }
  for (const auto& of_channel : callers) {
    for (const std::set<pid_t>& of_partition : of_channel) {
      CHECK(of_partition.size() == 1);
      CHECK_FALSE(of_partition.contains(gettid()));
    }
  }
}

TEST_CASE("channels that block in the user's code delay no other's delivery, end or stall report") {
  BlockedIn where = BlockedIn::callback;
  SUBCASE("in a callback") {}
  SUBCASE("in on_end") { where = BlockedIn::on_end; }
  SUBCASE("in on_stall") { where = BlockedIn::on_stall; }
  std::atomic<bool> ended{false};
  Rig<> older({.capacity_bytes = small_ring}, Grid{});
  older.channel.subscribe([&](const Item& item) { older.ledger.see(item); },
                          {.on_end = [&](const Stats&) { ended = true; }});
  StallLog log;
  const BlockedChannels blocked(where);
  Rig<> newer(log.watch({.capacity_bytes = small_ring}, StallLog::carry_on), Grid{});
  stay_idle();

  push_sample(older, 0);
  REQUIRE(eventually([&] { return older.channel.stats().delivered == 1; }));
  older.producers.close(older.channel);
  REQUIRE(eventually([&] { return ended.load(); }));
  CHECK(older.finish() == Stats{.delivered = 1});

  push_sample(newer, 0);
  log.expect(hoststream::StallCause::no_consumer, "receive");
  REQUIRE(receive_into_ledger(newer));
  CHECK(newer.finish() == Stats{.delivered = 1});
}

TEST_CASE(
    "hundreds of channels and feeds are made, finished and destroyed beside a resident kernel") {
  Producers idle;
  Relay<> resident;
  resident.ledger.listen_to(resident.channel);
  resident.echo();
  REQUIRE(resident.feed.write(Item::make(0, 0)));
  REQUIRE(eventually([&] { return resident.channel.stats().delivered == 1; }));
  {
    std::list<Channel<Item>> channels;
    std::list<Feed<Item>> feeds;
    const FeedOptions options{.capacity_bytes = small_ring};
    for (int i = 0; i < (footprint::sanitized ? 40 : 200); ++i) {
      Channel<Item>& channel = channels.emplace_back(under_test({.capacity_bytes = small_ring}));
      channel.subscribe([](const Item&) {});
      i % 2 == 0 ? feeds.emplace_back(channel, options) : feeds.emplace_back(on_its_own(options));
    }
    for (Feed<Item>& feed : feeds) CHECK(feed.finish(idle.streams()) == FeedStats{});
    for (Channel<Item>& channel : channels) CHECK(idle.finish(channel) == Stats{});
  }
  REQUIRE(resident.feed.write(Item::make(0, 1)));
  resident.check_echoed(2);
}

TEST_SUITE_END();
