// Only a cancel discards, and nothing is lost in silence: each kind of object, and each way to end.
#include <hoststream.h>

#include <filesystem>
#include <hoststream/npy.hpp>
#include <hoststream/resident.hpp>
#include <mutex>

#include "endings/scope.cuh"
#include "managed/managed.hpp"

namespace endings {
namespace {

using hoststream::Feed;
using hoststream::Log;
using hoststream::Reader;
using hoststream::Tap;
using hoststream::detail::Access;

struct Relay {
  Reader<u32> in;
  Writer<u32> out;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    for (u32 value = 0; in.read(value);) out.push(value);
  }
};

struct PushUntilStopped {
  Writer<u32> out;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& /*t*/) const {
    while (!out.stop_requested()) hoststream::detail::pause(1000);
    if (!out.paused()) out.push(0);
  }
};

struct PushInEveryWay {
  Writer<u32> out;
  HOSTSTREAM_HOST_DEVICE void operator()(const Thread& t) const {
    Stage<u32, 128> own;
    BufferedWriter together(t, out, t.stage<Stage<u32>>());
    BufferedWriter alone(hoststream::SingleThread{}, out, own);
    for (u32 i = 0; i < 50; ++i) out.push(i), out.push_relaxed(i), together.push(i), alone.push(i);
  }
};

enum class Kind : unsigned char { channel, listener, feed, tap, log, c_log, sink };

/// Makes an object of a kind, has `many` records sent through it, and calls `end` in its scope.
/// `count` rises with each record that arrives. A sink adds its own when the scope is over.
template <class End>
void send_many(Kind kind, std::atomic<u32>& count, End end) {
  const auto backend = under_test().backend;
  const auto add_one = [&](const auto& /*record*/) { ++count; };
  if (kind == Kind::tap) {
    Tap tap({.backend = backend});
    tap.subscribe(add_one);
    Producers producers;  // Its stream is not the default one.
    const u32* const value = mapped<u32>();
    for (u32 i = 0; i < many; ++i) tap.send(on_cuda() ? producers.stream() : nullptr, value, 4);
    end();
  } else if (kind == Kind::log) {
    const Log log(add_one, {.backend = backend});
    launch(LogMany{log.logger()});
    end();
  } else if (kind == Kind::c_log) {
    hoststream_log_options options;
    hoststream_log_options_init(&options, sizeof options);
    options.backend = static_cast<int>(backend);
    options.on_entry_context = &count;
    options.on_entry = [](void* counter, const hoststream_log_entry* /*entry*/) {
      return ++*static_cast<std::atomic<u32>*>(counter), 0;
    };
    hoststream_channel* log = nullptr;
    REQUIRE(hoststream_log_create(&options, &log) == HOSTSTREAM_OK);
    const std::unique_ptr<hoststream_channel, void (*)(hoststream_channel*)> owner(
        log, hoststream_channel_destroy);
    std::uint64_t handle = 0;
    hoststream_channel_writer(log, HOSTSTREAM_ALL_PARTITIONS, &handle);
    launch(LogMany{hoststream::Logger(handle)});
    end();
  } else {
    hoststream::Listener outliving;
    Channel<u32> channel(under_test({.capacity_bytes = 1024}));
    if (kind == Kind::listener) {
      outliving =
          channel.listen([&](auto records) { count += records.size(); }, {.min_records = 64});
    } else if (kind == Kind::sink) {
      const auto path = std::filesystem::temp_directory_path() /
                        ("hoststream-ending-" + std::to_string(getpid()) + ".npy");
      const auto sink = hoststream::npy_sink<u32>(path);
      std::filesystem::remove(path);
      sink.attach(channel);
      channel.subscribe([](u32) {},
                        {.on_end = [&count, sink](const Stats&) { count = sink.stored(); }});
    } else {
      channel.subscribe(add_one);
    }
    if (kind != Kind::feed) {
      launch(PushMany{channel.writer()});
      return end();
    }
    Feed<u32> feed(channel);
    for (u32 i = 0; i < many; ++i) feed.write(i);
    if (!on_cuda()) feed.close();  // Here the reader runs to its end at once.
    launch(Relay{feed.reader(), channel.writer()});
    end();
  }
}

Kind any_kind() {
  Kind kind = Kind::channel;
  SUBCASE("a channel") {}
  SUBCASE("a listener") { kind = Kind::listener; }
  SUBCASE("a feed") { kind = Kind::feed; }
  SUBCASE("a tap") { kind = Kind::tap; }
  SUBCASE("a log") { kind = Kind::log; }
  SUBCASE("a log in C") { kind = Kind::c_log; }
  SUBCASE("a sink") { kind = Kind::sink; }
  return kind;
}

/// Runs the test again for each kind, in a process that `end` ends.
template <class End>
void check_delivers_at_the_end_of_the_process(End end) {
  const char* const chosen = std::getenv("KIND");  // NOLINT(concurrency-mt-unsafe): nobody sets any
  for (int kind = 0; kind <= static_cast<int>(Kind::sink) && chosen == nullptr; ++kind) {
    CAPTURE(kind);
    in_own_process({"KIND=" + std::to_string(kind)});
  }
  if (chosen == nullptr) return;
  static std::atomic<u32> count;
  constexpr auto judge = [] { std::_Exit(count == many ? 0 : 1); };
  std::atexit(judge);  // These two follow the library's own handlers.
  std::set_terminate(judge);
  send_many(static_cast<Kind>(std::stoi(chosen)), count, end);
}

}  // namespace

TEST_SUITE_BEGIN("endings");

TEST_CASE("a destructor delivers every record, and says nothing") {
  std::atomic<u32> count{0};
  const CapturedStderr said;
  send_many(any_kind(), count, [] {});
  CHECK(count == many);
  CHECK(said.text().empty());
}

TEST_CASE("an exception that leaves the scope loses no record") {
  std::atomic<u32> count{0};
  const Kind kind = any_kind();
  CHECK_THROWS_AS(send_many(kind, count, [] { throw std::bad_cast(); }), std::bad_cast);
  CHECK(count == many);
}

TEST_CASE("exit loses no record") {
  check_delivers_at_the_end_of_the_process([] { std::exit(2); });  // NOLINT(concurrency-mt-unsafe)
}

TEST_CASE("an uncaught exception loses no record") {
  check_delivers_at_the_end_of_the_process([] { std::terminate(); });
}

TEST_CASE("exit delivers before it destroys a static object that is older than the channel") {
  if (!in_own_process()) return;
  Channel<u32>(under_test()).finish();
  static struct Counter {
    ~Counter() { std::_Exit(count == many ? 0 : 1); }
    u32 count = 0;
  } counter;
  Channel<u32> channel(under_test());
  channel.subscribe([](u32) { ++counter.count; });
  launch(PushMany{channel.writer()});
  std::exit(2);  // NOLINT(concurrency-mt-unsafe): that is the point
}

TEST_CASE("a stuck callback cannot hang exit") {
  if (in_batch_mode() || !in_own_process()) return;
  static std::mutex wanted;
  static Channel<u32> channel(under_test());
  channel.subscribe([](u32) { const std::scoped_lock lock(wanted); });
  wanted.lock();
  launch(PushMany{channel.writer()});
  std::exit(0);  // NOLINT(concurrency-mt-unsafe): that is the point
}

TEST_CASE("a forked child ends nothing") {
  u32 count = 0;
  Channel<u32> channel(under_test());
  channel.subscribe([&](u32) { ++count; });
  const Writer<u32> out = channel.writer();
  const pid_t child = fork();
  if (child == 0) {
    std::signal(SIGABRT, [](int) { std::_Exit(0); });
    close(STDERR_FILENO);
    const Channel<u32>& dying = channel;
    dying.~Channel();
    std::terminate();
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
  launch(PushMany{out});
  CHECK(channel.finish() == Stats{.delivered = many});
}

TEST_CASE("a cancel, and the end of a channel that was pulled from, discard in silence") {
  const CapturedStderr said;
  Stats at_end;
  {
    Channel<u32> channel(under_test());
    SUBCASE("cancelled") {
      channel.subscribe([&](u32) { channel.cancel(); },
                        {.on_end = [&](const Stats& s) { at_end = s; }});
      launch(PushMany{channel.writer()});
      REQUIRE(eventually([&] { return channel.stats().cancelled; }));
    }
    SUBCASE("pulled from") {
      launch(PushMany{channel.writer()});
      CHECK(channel.receive());
      at_end.cancelled = true;
    }
  }
  CHECK(at_end.cancelled);
  CHECK(said.text().empty());
}

TEST_CASE("a log can be cancelled, asked for its counts, and finished with a timeout") {
  const Flag go_on;
  Log log([&](const hoststream::LogEntry&) { go_on.await(); }, {.backend = under_test().backend});
  launch(LogMany{log.logger()});
  CHECK_FALSE(log.finish_for(100ms));
  log.cancel();
  go_on.raise();
  const Stats stats = log.finish();
  CHECK(stats == log.stats());
  CHECK(stats.cancelled);
  CHECK(stats.discarded != 0);
}

TEST_CASE("records that nobody has tried to read are reported") {
  const CapturedStderr said;
  SUBCASE("in a channel") {
    Channel<u32> channel(under_test());
    launch(PushMany{channel.writer()});
  }
  SUBCASE("in a feed") {
    Feed<u32> feed({.backend = under_test().backend});
    feed.write(1);
  }
  CHECK(lines_in(said.text()) == 1);
  CHECK_SAYS(said.text(), "read");
}

TEST_CASE("a failure that no call has thrown is reported once") {
  const CapturedStderr said;
  bool heard = false;
  SUBCASE("unheard") {}
  SUBCASE("heard") { heard = true; }
  {
    Channel<u32> channel(under_test());
    channel.subscribe([](u32) { throw std::runtime_error("disk full"); });
    launch(PushMany{channel.writer()});
    if (heard) CHECK_THROWS(channel.finish());
  }
  CHECK(lines_in(said.text()) == (heard ? 0 : 1));
  if (!heard) CHECK_SAYS(said.text(), "disk full");
}

TEST_CASE("the next send raises a subscriber's failure") {
  Tap tap({.backend = under_test().backend});
  tap.subscribe([](const hoststream::Buffer&) { throw std::bad_cast(); });
  const u32* const value = mapped<u32>();
  tap.send(nullptr, value, sizeof *value);
  REQUIRE(eventually([&] { return tap.stats().cancelled; }));
  CHECK_THROWS_AS(tap.send(nullptr, value, sizeof *value), std::bad_cast);
}

TEST_CASE("pushes that come after the end are counted, and the destructor says so") {
  const CapturedStderr said;
  const Grid grid = scaled(Grid{3, 50}, Grid{2, 2});
  const u64 late = u64{200} * grid.size();
  {
    Channel<u32> channel(under_test({.partitions = 2}));
    channel.subscribe([](u32) {});
    const Writer<u32> out = channel.writer();
    CHECK(channel.finish() == Stats{});
    Producers producers;
    for (const u64 launches : {1, 2}) {
      producers.launch(grid, PushInEveryWay{out});
      producers.wait();
      if (launches == 1) CHECK(channel.stats() == Stats{.discarded = late});
    }
  }
  CHECK(lines_in(said.text()) == 1);
  CHECK_SAYS(said.text(), (std::to_string(2 * late) + " more records").c_str());
}

TEST_CASE("a log's entries that come after its end are counted") {
  const CapturedStderr said;
  Log log({.backend = under_test().backend});
  log.finish();
  Producers producers;
  producers.launch(Grid{}, LogMany{log.logger()});
  producers.wait();
  CHECK(log.stats() == Stats{.discarded = many});
}

TEST_CASE("a stop that only the ending has asked for is reported") {
  bool asked = false;
  SUBCASE("unasked") {}
  SUBCASE("after request_stop") { asked = true; }
  const CapturedStderr said;
  u32 count = 0;
  {
    Channel<u32> channel(under_test());
    channel.subscribe([&](u32) { ++count; });
    const hoststream::Resident resident(channel, [out = channel.writer()](auto stream) {
      launch_on(stream, Grid{}, PushUntilStopped{out});
    });
    if (asked) channel.request_stop();
  }
  CHECK(count == 1);
  CHECK(lines_in(said.text()) == (asked ? 0 : 1));
  if (!asked) CHECK_SAYS(said.text(), "request_stop");
}

TEST_CASE("a blocking listener's destructor first takes what has been published") {
  Channel<u32> channel(under_test({.linger = 1h}));
  channel.subscribe_batches([](auto) { std::this_thread::sleep_for(5ms); });
  u32 count = 0;
  {
    const auto listener = channel.listen([&](auto records) { count += records.size(); });
    Producers producers;
    producers.launch(Grid{}, PushMany{channel.writer()});
  }
  CHECK(count == many);
}

TEST_CASE("a channel that ends in its own callback says that it has lost the rest") {
  const CapturedStderr said;
  const Flag launched;
  const Flag gone;
  auto channel = std::make_unique<Channel<u32>>(under_test());
  channel->subscribe([&](u32) { launched.await(), channel.reset(), gone.raise(); });
  Producers producers;
  producers.launch(Grid{}, PushMany{channel->writer()});
  launched.raise();
  gone.await();
  CHECK_SAYS(said.text(), "own callbacks");
}

TEST_CASE("the endings for other languages deliver every record") {
  using hoststream::detail::Managed;
  std::atomic<u32> count{0};
  Channel<u32> channel(under_test());
  channel.subscribe([&](u32) { ++count; });
  const auto listener = channel.listen([](auto) { throw std::bad_cast(); });
  launch(PushMany{channel.writer()});
  const auto managed = Managed::adopt(std::move(Access::raw(channel)));
  Managed::Pin pin = std::make_shared<int>();
  const std::weak_ptr pinned = pin;
  const CapturedStderr said;
  SUBCASE("a block that ends normally") {
    CHECK_THROWS_AS(managed->leave_block(true, std::move(pin)), std::bad_cast);
    CHECK(said.text().empty());
  }
  SUBCASE("a block that an exception leaves") {
    managed->leave_block(false, std::move(pin));
    CHECK_SAYS(said.text(), "a listener's callback threw");
  }
  SUBCASE("a garbage collector") {
    managed->collect(std::move(pin));
    CHECK(eventually([&] { return pinned.expired(); }));
    CHECK_SAYS(said.text(), "a listener's callback threw");
  }
  CHECK(count == many);
  CHECK(pinned.expired());
}

TEST_CASE("time for which the process is suspended does not count towards giving up") {
  if (on_cuda() || !in_own_process()) return;
  const pid_t me = getpid();
  if (fork() == 0) {
    usleep(100'000);
    kill(me, SIGSTOP);
    usleep(800'000);
    kill(me, SIGCONT);
    std::_Exit(0);
  }
  Channel<u32> channel(under_test({.stall_timeout = 400ms}));
  channel.subscribe([](u32) {});
  Feed<u32> feed(channel);
  {
    const hoststream::Resident resident(channel,
                                        [in = feed.reader(), out = channel.writer()](auto) {
                                          for (u32 value = 0; in.read(value); out.push(value))
                                            std::this_thread::sleep_for(300us);
                                        });
    for (u32 i = 0; i < many; ++i) feed.write(i);
  }
  CHECK(channel.finish() == Stats{.delivered = many});
}

TEST_SUITE_END();

}  // namespace endings
