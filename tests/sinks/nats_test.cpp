// tests/programs/sinks_nats_test.py starts a server, runs these cases, and reads what they sent.
#include <dlfcn.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <hoststream/nats.hpp>
#include <memory>

#include "sinks/records.hpp"
#include "support/captured_stderr.hpp"
#include "support/setup.hpp"

namespace sinks {
namespace {

using hoststream::Channel;
using hoststream::Error;
using hoststream::nats_sink;

std::string address_of(const std::string& subject) {
  return given("HOSTSTREAM_TEST_SERVER") + '/' + subject;
}

/// The server keeps its connections, and answers nothing.
struct Frozen {
  Frozen() {
    REQUIRE(kill(server, SIGSTOP) == 0);
    CHECK(eventually([&] {
      std::string status;
      std::getline(std::ifstream("/proc/" + std::to_string(server) + "/stat"), status);
      return status.find(") T ") != std::string::npos;
    }));
  }
  ~Frozen() { kill(server, SIGCONT); }
  const pid_t server = std::stoi(given("HOSTSTREAM_TEST_SERVER_PID"));
};

/// As a program that links the client would. This one does not, so it uses the copy of the sink.
void set_inbox_prefix(__natsOptions* options, const char* prefix) {
  std::ifstream maps("/proc/self/maps");
  std::string line;
  while (line.find("/libnats.so") == std::string::npos) REQUIRE(std::getline(maps, line));
  void* const client = dlopen(line.substr(line.find('/')).c_str(), RTLD_NOW | RTLD_NOLOAD);
  REQUIRE(client != nullptr);
  const auto set = reinterpret_cast<int (*)(__natsOptions*, const char*)>(
      dlsym(client, "natsOptions_SetCustomInboxPrefix"));
  CHECK(set(options, prefix) == 0);
  dlclose(client);
}

std::atomic<int> stalls{0};

Channel<int> small_channel() {
  stalls = 0;
  return Channel<int>({.backend = hoststream::Backend::cpu,
                       .capacity_bytes = 4096,
                       .stall_timeout = 200ms,
                       .on_stall = [](const hoststream::Stall&) { ++stalls; }});
}

}  // namespace

TEST_SUITE("nats" * doctest::skip(given("HOSTSTREAM_TEST_SERVER").empty())) {
  TEST_CASE("records of every type are published, and a name does not make doubles") {
    int configured = 0;
    for (int run = 0; run < 2; ++run) {
      const auto sink = nats_sink<Everything>(
          address_of("everything"),
          {.producer = "rack4", .configure = [&](auto* options) { configured += !!options; }});
      sink.write(std::array{everything(0), everything(1), everything(2)}, 63);
      sink.flush();
      CHECK(sink.stored() == 3);
      CHECK_SAYS(sink.name(), "/everything as rack4-");
    }
    CHECK(configured == 2);
  }

  TEST_CASE("a full window holds up the producer, and finish waits for the last answer") {
    constexpr int count = 100000;
    Channel<int> channel = small_channel();
    const auto sink = nats_sink<int>(address_of("window"), {.window_bytes = 40000});
    sink.attach(channel);
    std::optional<Frozen> frozen(std::in_place);
    std::jthread producer(count_up, channel.writer(), count);
    CHECK(eventually([&] { return stalls != 0; }));
    CHECK(channel.stats().delivered <= 10000);
    CHECK(sink.stored() == 0);
    frozen.reset();
    producer.join();
    sink.flush();

    frozen.emplace();
    channel.writer().push(count);
    CHECK_FALSE(channel.finish_for(200ms));
    frozen.reset();
    CHECK(channel.finish().delivered == count + 1);
    CHECK(sink.stored() == count + 1);
  }

  TEST_CASE("a silent server fails even a channel that has nothing more to deliver") {
    Channel<int> channel = small_channel();
    nats_sink<int>(address_of("silent"), {.timeout = 500ms}).attach(channel);
    const Frozen frozen;
    const auto out = channel.writer();
    out.push(0);
    CHECK(eventually([&] { return out.stop_requested(); }));
    const std::string said = thrown<Error>([&] { channel.finish(); });
    CHECK_SAYS(said, "no acknowledgement came for 0.5 s");
    CHECK_SAYS(said, "0 records were acknowledged, and 1 more were not");
  }

  TEST_CASE("a sink that is dropped during an outage waits for the server") {
    auto sink = std::make_unique<hoststream::Sink<int>>(nats_sink<int>(address_of("dropped")));
    std::optional<Frozen> frozen(std::in_place);
    sink->write(std::array{1, 2, 3});
    std::atomic<bool> thawed{false};
    const std::jthread thaw([&] {
      std::this_thread::sleep_for(1500ms);
      thawed = true;
      frozen.reset();
    });
    const CapturedStderr said;
    sink.reset();
    CHECK(thawed);
    CHECK(said.text().empty());
  }

  TEST_CASE("after a cancel, neither finish nor the destructor waits out a silent server") {
    for (const bool destroy : {false, true}) {
      std::optional<Channel<int>> channel = small_channel();
      const auto sink =
          nats_sink<int>(address_of("cancel"), {.window_bytes = 400, .timeout = 1000s});
      sink.attach(*channel);
      std::optional<Frozen> frozen(std::in_place);
      std::jthread producer(count_up, channel->writer(), INT32_MAX);
      CHECK(eventually([&] { return stalls != 0; }));
      channel->cancel();
      if (destroy) {
        channel.reset();
      } else {
        producer.join();
        CHECK_SAYS(thrown<Error>([&] { channel->finish(); }), "cancelled while the server");
      }
      frozen.reset();
      sink.flush();  // It has not failed, and could serve another channel.
      CHECK(sink.stored() == 100);
    }
  }

  TEST_CASE("a cancel beside a healthy server stores all that was delivered") {
    Channel<int> channel = small_channel();
    const auto sink = nats_sink<int>(address_of("healthy"));
    sink.attach(channel);
    std::jthread producer(count_up, channel.writer(), INT32_MAX);
    CHECK(eventually([&] { return sink.stored() > 10000; }));
    channel.cancel();
    producer.join();
    const auto delivered = channel.finish().delivered;
    CHECK(sink.stored() == delivered);
  }

  TEST_CASE("without prepare_stream, the right to publish is enough") {
    const std::string limited = "nats://limited:word@" + address_of("everything").substr(7);
    CHECK_SAYS(thrown<Error>([&] { (void)nats_sink<int>(limited); }), "Permissions Violation");
    const auto allowed = nats_sink<int>(limited + "-else", {.prepare_stream = false});
    allowed.write(std::array{0, 1, 2});
    allowed.flush();
    CHECK(allowed.stored() == 3);
    const auto forbidden = nats_sink<int>(limited, {.prepare_stream = false});
    forbidden.write(std::array{0});
    CHECK_SAYS(thrown<Error>([&] { forbidden.flush(); }), "Permissions Violation");
  }

  TEST_CASE("replies come under the inbox prefix, however it is given") {
    const std::string address = "nats://private:word@" + address_of("private").substr(7);
    CHECK_SAYS(thrown<Error>([&] { (void)nats_sink<int>(address, {.prepare_stream = false}); }),
               "set inbox_prefix");
    const auto configure = [](__natsOptions* options) { set_inbox_prefix(options, "my.replies"); };
    for (const auto& sink :
         {nats_sink<int>(address, {.inbox_prefix = "my.replies"}),
          nats_sink<int>(address + "?inbox_prefix=my.replies", {.inbox_prefix = "replaced"}),
          nats_sink<int>(address, {.configure = configure})}) {
      sink.write(std::array{0, 1, 2});
      sink.flush();
      CHECK(sink.stored() == 3);
    }
  }

  TEST_CASE("on_warning hears of a work queue, and may refuse it") {
    std::string heard;
    const auto hear = [&](const std::string& text) { heard += text; };
    (void)nats_sink<int>(address_of("healthy"), {.on_warning = hear});
    CHECK(heard.empty());
    (void)nats_sink<int>(address_of("queue"), {.on_warning = hear});
    CHECK_SAYS(heard, "the stream queue has workqueue retention");
    const auto refuse = [](const std::string& text) { throw std::domain_error(text); };
    CHECK(thrown<std::domain_error>(
              [&] { (void)nats_sink<int>(address_of("queue"), {.on_warning = refuse}); }) == heard);
  }

  TEST_CASE("an unanswered or deferred message is tried again while later ones get through") {
    // The Python test answers on this subject, and ends our input with an error once it is content.
    const auto sink =
        nats_sink<int>(address_of("moody"), {.timeout = 20s, .prepare_stream = false});
    const std::vector<int> numbers(1 << 16);
    const std::string said = thrown<Error>([&] {
      for (;; std::this_thread::sleep_for(200ms)) sink.write(numbers);
    });
    CHECK_SAYS(said, "the server says: content");
  }

  TEST_CASE("a bad option is named") {
    const auto refusal = [](const hoststream::NatsOptions& options) {
      return thrown<std::invalid_argument>([&] { (void)nats_sink<int>(address_of("x"), options); });
    };
    CHECK_SAYS(refusal({.producer = "a b"}), "producer is 'a b'");
    CHECK_SAYS(refusal({.window_bytes = 3}), "window_bytes is 3");
    CHECK_SAYS(refusal({.timeout = 0s}), "timeout is 0 s");
    CHECK_SAYS(refusal({.domain = "a.b"}), "domain is 'a.b'");
    CHECK_SAYS(refusal({.inbox_prefix = "a.>"}), "inbox_prefix is 'a.>'");
  }
}

}  // namespace sinks
