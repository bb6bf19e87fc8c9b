// Sink, npy_sink and nats_sink. stored_test.py has what they store.
#include <unistd.h>

#include <hoststream/nats.hpp>
#include <hoststream/npy.hpp>

#include "check.hpp"

namespace {

using namespace std::chrono_literals;
using namespace hoststream;

struct Hit {
  std::uint64_t id;
  float score;
};
HOSTSTREAM_FIELDS(Hit, score, id);

static_assert(std::is_copy_constructible_v<Sink<Hit>> && std::is_copy_assignable_v<Sink<Hit>>);

void a_recording_takes_records_from_the_host_and_from_a_channel() {
  const auto path = std::filesystem::temp_directory_path() /
                    ("hoststream-api-" + std::to_string(getpid()) + ".npy");
  {
    const Sink<Hit> sink = npy_sink<Hit>(path, {.overwrite = true});
    HAS_TYPE(sink.name(), std::string);
    HAS_TYPE(sink.stored(), std::uint64_t);
    CHECK(sink.name() == path.string() && sink.stored() == 0);
    const std::vector<Hit> hits(2);
    sink.write(hits);
    sink.write(hits, 63);
    sink.flush();
    CHECK(sink.stored() == 4);

    Channel<Hit> channel({.backend = Backend::cpu});
    sink.attach(channel);
    channel.writer().push({1, 0.5F});
    channel.finish();
    CHECK(sink.stored() == 5);
  }
  CHECK(!NpyOptions{}.overwrite);
  CHECK_THROWS(Error, npy_sink<Hit>(path));
  CHECK(npy_sink<double>(path.string(), NpyOptions{.overwrite = true}).stored() == 0);
  std::filesystem::remove(path);
}

/// The address has no subject, so nothing connects. A build without NATS throws Error.
template <class... Options>
bool is_refused(const Options&... options) {
  try {
    const Sink<Hit> sink = nats_sink<Hit>("nats://127.0.0.1", options...);
  } catch (const std::invalid_argument&) {
    return true;
  } catch (const Error&) {
    return true;
  }
  return false;
}

void nats_keeps_its_options() {
  const NatsOptions defaults;
  CHECK(defaults.producer.empty() && defaults.window_bytes == 16 << 20 && defaults.timeout == 30s);
  CHECK(defaults.prepare_stream && !defaults.configure);
  CHECK(is_refused());
  CHECK(is_refused(NatsOptions{.producer = "node7",
                               .window_bytes = 1 << 20,
                               .timeout = 5s,
                               .prepare_stream = false,
                               .configure = [](__natsOptions*) { CHECK(false); }}));
}

const bool added = api::add(
    {"sinks",
     {a_recording_takes_records_from_the_host_and_from_a_channel, nats_keeps_its_options}});

}  // namespace
