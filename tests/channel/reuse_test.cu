// Later channels and feeds take over the memory of destroyed ones. That must keep the process
// small, and the writers and readers that are left over must not reach the new owners.
#include <bit>
#include <list>
#include <memory>
#include <optional>
#include <span>

#include "support/captured_stderr.hpp"
#include "support/footprint.hpp"
#include "support/relay.cuh"

#ifdef __CUDACC__
#include <hoststream/launch.cuh>
#endif

using hoststream::Message;
using hoststream::SingleThread;

namespace {

/// Keeps host threads that loop without end from starving the others.
HOSTSTREAM_HOST_DEVICE void let_others_run([[maybe_unused]] u32 round) {
#ifndef __CUDA_ARCH__
  if (round % 4 == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
#endif
}

/// Each thread pushes the same samples as records and as messages. A writer may be empty.
struct PushSamples {
  Writer<Item> records;
  Writer<Message> messages;
  u32 first = 0;
  u32 each = 1;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    for (u32 number = first; number < first + each; ++number) {
      const Item item = Item::make(t.index, number);
      records.push(item);
      messages.push({&item, sizeof item});
    }
  }
};

/// The signals with which a test leads a kernel that outlives its channel or feed.
struct Cues {
  Flag go;    ///< The channel or feed is gone, and the kernel starts to use what is left of it.
  Flag stop;  ///< The kernel leaves after its current round.
};

/// Ends a stale kernel, also if the test fails on the way.
struct StaleKernel {
  StaleKernel() = default;
  StaleKernel(const StaleKernel&) = delete;
  StaleKernel& operator=(const StaleKernel&) = delete;
  ~StaleKernel() { run_to_end(); }

  void run_to_end() {
    cues.stop.raise();
    cues.go.raise();
    producers.wait();
  }

  Cues cues;
  Producers producers;
};

/// Stages some records while its channels live, and pushes in every way once they are gone.
struct PushStale {
  struct Report {
    u32 accepted;  ///< How many plain pushes were not answered `cancelled`.
    bool refused_at_last;
  };

  Writer<Item> records;
  Writer<Item> last_partition;
  Writer<Message> messages;
  Message too_long;
  const Flag* staged;  ///< One for each block.
  Cues cues;
  Report* reports;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    const Item item = Item::make(~0U, 0);  // No ledger takes this producer for one of its own.
    Stage<Item, 128> own_stage;
    Stage<Item, 128> late_stage;
    BufferedWriter together(t, records, t.stage<Stage<Item>>());
    BufferedWriter alone(SingleThread{}, last_partition, own_stage);
    together.push(item);
    alone.push(item);
    t.sync();
    if (t.rank == 0) staged[t.index / t.size()].raise();
    cues.go.await();

    u32 accepted = 0;
    for (u32 round = 1; round <= 2 || !cues.stop.raised(); ++round) {
      together.flush();
      alone.flush();
      accepted += is_accepted(records.push(item));
      accepted += is_accepted(last_partition.push(item));
      accepted += is_accepted(Writer<Item>(records.handle()).push(item));
      accepted += is_accepted(Writer<Item>(last_partition.handle()).push(item));
      accepted += is_accepted(Writer<u32>(records.handle()).push(7));
      accepted += is_accepted(Writer<Item>(messages.handle()).push(item));
      accepted += is_accepted(messages.push({&item, sizeof item}));
      messages.push(too_long);
      Writer<Message>(messages.handle()).push(too_long);
      BufferedWriter(SingleThread{}, records, late_stage).push(item);
      together.push(item);
      alone.push(item);
      let_others_run(round);
    }
    while (!records.stop_requested()) let_others_run(0);
    reports[t.index] = {accepted, records.push(item) == PushResult::cancelled};
  }

  HOSTSTREAM_HOST_DEVICE static u32 is_accepted(PushResult result) {
    return result == PushResult::cancelled ? 0 : 1;
  }
};

/// What a reading kernel has been given.
struct Readings {
  u64 own = 0;      ///< Records of the feed that the reader was made for.
  u64 foreign = 0;  ///< Any other records.
  u64 ended = 0;    ///< Answers that say `ended` and not `stopped`.
  u64 stopped = 0;
};

/// One thread reads every partition to its end in every way, and repeats that until its cue.
struct ReadAll {
  Reader<Item> feed;
  u32 partitions;
  Item expected;
  Cues cues;
  Readings* out;
  bool with_wrong_size = false;

  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    cues.go.await();
    Readings readings;
    u32 round = 0;
    do {
      for (u32 p = 0; p < partitions; ++p) {
        const Reader<Item> in = feed.partition(p);
        Item item{};
        while (note(in.read(item), item, readings)) {
        }
        note(in.try_read(item), item, readings);
        note(Reader<Item>(in.handle()).read(SingleThread{}, &item, 1), item, readings);
        u32 word = 0;
        if (with_wrong_size && Reader<u32>(in.handle()).read(word)) ++readings.foreign;
      }
      let_others_run(++round);
    } while (!cues.stop.raised());
    *out = readings;
  }

  HOSTSTREAM_HOST_DEVICE bool note(ReadResult got, const Item& item, Readings& readings) const {
    if (got) {
      bool same = true;
      for (u32 i = 0; i < Item::length; ++i) same = same && item.parts[i] == expected.parts[i];
      ++(same ? readings.own : readings.foreign);
    } else if (got.ended) {
      ++(got.stopped ? readings.stopped : readings.ended);
    }
    return static_cast<bool>(got);
  }
};

/// A first launch would wait for the stale kernel, which waits for the test.
void preload_kernels() {
#ifdef __CUDACC__
  if (on_cuda()) hoststream::preload(run_body<PushSamples>, run_body<PushStale>, run_body<ReadAll>);
#endif
}

/// A channel of records and one of messages, which must deliver their own samples and nothing else.
class LaterChannels {
 public:
  explicit LaterChannels(const hoststream::Options& options)
      : grid_{static_cast<u32>(options.partitions), 1}, records_(options), messages_(options) {
    record_ledger_.listen_to(records_);
    messages_.subscribe([this](Message message) {
      Item item = Item::make(~0U, 0);
      if (message.size() == sizeof item) std::memcpy(&item, message.data(), sizeof item);
      message_ledger_.see(item);
    });
  }

  /// The rings have room for all of these samples, so none is dropped.
  void push_some(Producers& producers) {
    producers.launch(grid_, PushSamples{records_.writer(), messages_.writer(), each_, 3});
    // The next launch's host threads may get other partitions, and must not overtake these.
    producers.drain(records_);
    producers.drain(messages_);
    each_ += 3;
  }

  void check_clean(Producers& producers) {
    const Stats clean{.delivered = u64{each_} * grid_.size()};
    CHECK(producers.finish(records_) == clean);
    CHECK(producers.finish(messages_) == clean);
    record_ledger_.check_complete(each_);
    message_ledger_.check_complete(each_);
  }

 private:
  Grid grid_;
  u32 each_ = 0;
  Ledger<> record_ledger_{grid_};
  Ledger<> message_ledger_{grid_};
  Channel<Item> records_;
  Channel<Message> messages_;
};

/// Fills, closes and reads feeds. It allocates nothing after its construction.
class FeedUser {
 public:
  FeedUser() {
    once_.go.raise();
    once_.stop.raise();
  }

  [[nodiscard]] const auto& streams() const { return producers_.streams(); }

  /// Writes one record to every partition.
  static void fill(Feed<Item>& feed, const Item& record) {
    int written = 0;
    for (int p = 0; p < feed.partitions(); ++p) written += feed.write(record, p) ? 1 : 0;
    REQUIRE(written == feed.partitions());
  }

  /// Closes a feed that has been filled, and checks that it gives exactly those records.
  void check_gives(Feed<Item>& feed, const Item& record) {
    const auto partitions = static_cast<u32>(feed.partitions());
    feed.close();
    producers_.launch(Grid{}, ReadAll{feed.reader(), partitions, record, once_, readings_});
    producers_.wait();
    CHECK(readings_->own == partitions);
    CHECK(readings_->foreign == 0);
    CHECK(readings_->stopped == 0);
    CHECK(feed.stats() == FeedStats{partitions, partitions});
  }

 private:
  Cues once_;
  Readings* readings_ = mapped<Readings>();
  Producers producers_;
};

/// Checks that `cycle(index)` leaves nothing behind.
template <class Cycle>
void check_memory_is_flat(int cycles, Cycle cycle) {
  if (footprint::sanitized) cycles = cycles / 50 + 2;
  // The first cycles fill the caches of the library, of malloc and of thread stacks.
  for (int i = 0; i < cycles / 5; ++i) cycle(i);
  const long before = footprint::resident_bytes();
  for (int i = 0; i < cycles; ++i) cycle(i);
  const long growth = footprint::resident_bytes() - before;
  // On a GPU, the anchors of the last second are at rest.
  if (!footprint::sanitized) CHECK(growth < scaled(6L << 20, 1L << 20));
}

enum class Timing : unsigned char { afterwards, all_the_while };

Timing either_timing() {
  Timing timing = Timing::afterwards;
  SUBCASE("once later ones are open") {}
  SUBCASE("while later ones come and go") { timing = Timing::all_the_while; }
  return timing;
}

/// How many later channels or feeds come and go beside a stale kernel.
int generations(int partitions) {
  const int many = footprint::sanitized ? 4 : 12;
  return partitions == 1 ? many : partitions <= 8 ? many / 2 : many / 4;
}

void check_stale_writers(const hoststream::Options& options, bool finished, Timing timing) {
  static const char* const long_text = mapped<char>(Message::max_size + 1);
  const auto partitions = static_cast<u32>(options.partitions);
  const Grid grid = scaled(Grid{partitions, 33}, Grid{std::min(partitions, 2U), 2});
  auto* reports = mapped<PushStale::Report>(grid.size());
  auto* staged = mapped<Flag>(grid.blocks);
  std::uninitialized_default_construct_n(staged, grid.blocks);
  Producers producers;
  StaleKernel stale;
  {
    const CapturedStderr quiet;
    Channel<Item> records(options);
    Channel<Message> messages(options);
    stale.producers.launch(
        grid, PushStale{records.writer(), records.writer(options.partitions - 1), messages.writer(),
                        Message(long_text, Message::max_size + 1), staged, stale.cues, reports});
    for (u32 b = 0; b < grid.blocks; ++b) REQUIRE(eventually([&] { return staged[b].raised(); }));
    if (finished) {
      // The kernel has published nothing, so these do not see it.
      producers.finish(records);
      producers.finish(messages);
    }
  }

  if (timing == Timing::all_the_while) {
    stale.cues.go.raise();
    for (int i = 0; i < generations(options.partitions); ++i) {
      LaterChannels later(options);
      later.push_some(producers);
      later.check_clean(producers);
    }
  }
  LaterChannels last(options);
  last.push_some(producers);
  stale.run_to_end();
  last.push_some(producers);
  last.check_clean(producers);

  const std::span all(reports, grid.size());
  CHECK(std::ranges::all_of(all, &PushStale::Report::refused_at_last));
  // Without a finish, pushes fail only once the device has seen the destructor's cancel.
  if (finished) CHECK(std::ranges::count(all, 0U, &PushStale::Report::accepted) == grid.size());
}

/// Has a stale reader read beside later feeds of its shape, which must not notice. Every other one
/// of those is made from `channel`, if there is one.
Readings read_stale(Reader<Item> reader, const FeedOptions& options, Channel<Item>* channel,
                    Timing timing) {
  auto* readings = mapped<Readings>();
  FeedUser user;
  StaleKernel stale;
  // While the channel lives, a wrong record size may rightly fail it.
  stale.producers.launch(Grid{}, ReadAll{reader, static_cast<u32>(options.partitions),
                                         Item::make(0, 0), stale.cues, readings, !channel});
  if (timing == Timing::all_the_while) stale.cues.go.raise();

  const u32 last = generations(options.partitions);
  for (u32 generation = 0; generation <= last; ++generation) {
    const Item record = Item::make(1, generation);
    std::list<Feed<Item>> later;
    if (channel != nullptr && generation % 2 == last % 2) later.emplace_back(*channel, options);
    Feed<Item>& lone = later.emplace_back(on_its_own(options));
    for (Feed<Item>& feed : later) FeedUser::fill(feed, record);
    if (generation == last) stale.run_to_end();
    for (Feed<Item>& feed : later) user.check_gives(feed, record);
    CHECK_NOTHROW(lone.finish(user.streams()));
  }
  CHECK(readings->foreign == 0);
  return *readings;
}

}  // namespace

TEST_SUITE_BEGIN("reuse");

TEST_CASE("memory stays flat while channels come and go") {
  int partitions = 1;
  SUBCASE("with one partition") {}
  SUBCASE("with 64 partitions") { partitions = 64; }
  Producers producers;
  check_memory_is_flat(partitions == 1 ? 3000 : 100, [&](int index) {
    Channel<Item> channel(under_test({.capacity_bytes = 1024, .partitions = partitions}));
    channel.subscribe([](const Item&) {});
    producers.launch(Grid{}, PushSamples{channel.writer(index % partitions), {}});
    producers.wait();
    if (index % 2 == 0) CHECK(channel.finish() == Stats{.delivered = 1});
  });
}

TEST_CASE("a later channel takes over an anchor, and the old writer is answered `cancelled`") {
  using hoststream::detail::handle_address;
  const auto options = under_test({.capacity_bytes = 4096, .partitions = 3});
  const Writer<Item> stale = Channel<Item>(options).writer();
  std::unique_ptr<Channel<Item>> later;
  REQUIRE(eventually([&] {
    later.reset();
    later = std::make_unique<Channel<Item>>(options);
    later->subscribe([](const Item&) {});
    return ((later->writer().handle() ^ stale.handle()) & handle_address) == 0;
  }));

  const Writer<Item> fresh = later->writer();
  auto* const wrong = mapped<u32>();
  const Grid grid{4, scaled(64U, 2U)};
  Producers producers;
  producers.launch(
      grid, BODY {
        for (u32 i = 0; i < 10; ++i) {
          const Item item = Item::make(t.index, i);
          const bool refused = stale.push(item) == PushResult::cancelled &&
                               stale.push_relaxed(item) == PushResult::cancelled &&
                               stale.stop_requested();
          if (!refused || fresh.push(item) != PushResult::ok || fresh.stop_requested()) *wrong = 1;
        }
      });
  producers.wait();
  CHECK(*wrong == 0);
  CHECK(later->finish() == Stats{.delivered = 10 * grid.size()});
}

// On a GPU, so many generations take a quarter of an hour.
TEST_CASE("a handle fits in a signed integer however often its anchor is reused" *
          doctest::test_suite("cpu-only")) {
  // No other case has this many partitions, so these feeds share one anchor at a time.
  const FeedOptions options = on_its_own({.capacity_bytes = 64, .partitions = 37});
  u64 largest = 0;
  for (int i = 0; i < 1100; ++i) largest = std::max(largest, Feed<Item>(options).reader().handle());
  CHECK(std::bit_width(largest) == 63);
}

TEST_CASE("memory stays flat while feeds come and go") {
  std::optional<Channel<Item>> channel;
  SUBCASE("that stand alone") {}
  SUBCASE("that are made from one channel") { channel.emplace(under_test()); }
  FeedUser user;
  for (const int partitions : {1, 1024}) {
    CAPTURE(partitions);
    const FeedOptions options{.capacity_bytes = 64, .partitions = partitions};
    check_memory_is_flat(partitions == 1 ? 6000 : 40, [&](int index) {
      auto feed = channel ? Feed<Item>(*channel, options) : Feed<Item>(on_its_own(options));
      FeedUser::fill(feed, Item::make(0, 0));
      // A channel has to keep unread records for its readers, but a lone feed gives them up.
      if (channel || index % 3 != 0) user.check_gives(feed, Item::make(0, 0));
      if (!channel && index % 3 == 0) feed.cancel();
      if (!channel && index % 3 == 1) feed.finish();
    });
  }
  if (channel) CHECK(channel->finish() == Stats{});
}

TEST_CASE("the writers of a destroyed channel harm no later one") {
  const Timing timing = either_timing();
  preload_kernels();
  // A sanitizer would take half a minute over the threads of 64 partitions.
  for (const int partitions : {1, 8, footprint::sanitized ? 12 : 64}) {
    for (const Overflow overflow : {Overflow::block, Overflow::drop}) {
      for (const bool finished : {false, true}) {
        // Hundreds of threads are slow on a small machine, so the widest gets only two cases.
        const bool drops = overflow == Overflow::drop;
        if (partitions > 8 && drops == finished) continue;
        CAPTURE(partitions);
        CAPTURE(drops);
        CAPTURE(finished);
        check_stale_writers(
            under_test({.capacity_bytes = 4096, .partitions = partitions, .overflow = overflow}),
            finished, timing);
      }
    }
  }
}

TEST_CASE("the reader of a destroyed feed gets the rest and then the end while the channel lives") {
  const Timing timing = either_timing();
  preload_kernels();
  for (const int partitions : {1, 8, 64}) {
    for (const bool read_before : {true, false}) {
      CAPTURE(partitions);
      CAPTURE(read_before);
      const FeedOptions options{.capacity_bytes = 1024, .partitions = partitions};
      Channel<Item> channel(under_test({.capacity_bytes = 1024}));
      Reader<Item> reader;
      {
        Feed<Item> feed(channel, options);
        reader = feed.reader();
        FeedUser::fill(feed, Item::make(0, 0));
        if (read_before) FeedUser().check_gives(feed, Item::make(0, 0));
      }
      const Readings readings = read_stale(reader, options, &channel, timing);
      CHECK(readings.own == (read_before ? 0 : partitions));
      CHECK(readings.ended >= partitions);
      CHECK(readings.stopped == 0);
      CHECK(channel.finish() == Stats{});
    }
  }
}

TEST_CASE("the reader of a destroyed feed is stopped if the feed has no channel left") {
  const Timing timing = either_timing();
  preload_kernels();
  for (const int partitions : {1, 8, 64}) {
    for (const bool lone : {true, false}) {
      CAPTURE(partitions);
      CAPTURE(lone);
      const FeedOptions options{.capacity_bytes = 1024, .partitions = partitions};
      Reader<Item> reader;
      {
        std::optional<Channel<Item>> channel;
        if (!lone) channel.emplace(under_test({.capacity_bytes = 1024}));
        auto feed = channel ? Feed<Item>(*channel, options) : Feed<Item>(on_its_own(options));
        reader = feed.reader();
        FeedUser::fill(feed, Item::make(0, 0));
        feed.cancel();
      }
      const Readings readings = read_stale(reader, options, nullptr, timing);
      CHECK(readings.own <= partitions);
      // Once its anchor is reused, a reader that is rebuilt from a handle cannot ask the channel.
      CHECK(readings.ended <= (lone ? 0 : readings.stopped / 2));
      CHECK(readings.stopped >= partitions);
    }
  }
}

TEST_SUITE_END();
