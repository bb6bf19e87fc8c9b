// Tap, on the CPU backend.
#include <hoststream/tap.hpp>

#include "check.hpp"

namespace {

using namespace hoststream;
using namespace std::chrono_literals;

static_assert(std::forward_iterator<Records<Buffer>::Iterator>);
static_assert(std::is_same_v<Records<Buffer>::Iterator::value_type, Buffer>);

void buffers_reach_a_subscriber_with_their_tags() {
  const TapOptions defaults;
  CHECK(defaults.backend == Backend::cuda && !defaults.device && !defaults.on_stall);
  CHECK(defaults.capacity_bytes == 64 << 20 && defaults.overflow == Overflow::block);
  CHECK(defaults.stall_timeout == 2s);

  std::vector<std::uint64_t> seen;
  Tap tap({.backend = Backend::cpu, .capacity_bytes = 1 << 20});
  tap.subscribe([&](const Buffer& buffer) { seen.push_back(buffer.tag() + buffer.bytes().size()); },
                SubscribeOptions{});
  const std::vector<char> large(tap.max_size());
  tap.send(nullptr, large.data(), 3);
  tap.drain();
  CHECK(tap.drain_for(60s) && tap.stats().delivered == 1);
  tap.send(nullptr, large.data(), large.size(), 128);
  tap.close();
  CHECK(tap.finish_for(60s) && tap.finish().delivered == 2);
  CHECK((seen == std::vector<std::uint64_t>{3, 1 << 20}));
}

void a_buffer_is_pulled() {
  Tap tap({.backend = Backend::cpu, .capacity_bytes = 4096, .overflow = Overflow::drop});
  CHECK(tap.fd() >= 0 && !tap.receive(0s));
  tap.send(nullptr, "ab", 2, 7);
  const Lease<Buffer> lease = tap.receive();
  const Records<Buffer> got = lease.records();
  CHECK(got.size() == 1 && !got.empty() && got.sequence() == 0 && ++got.begin() == got.end());
  CHECK((*got.begin()).bytes()[1] == std::byte{'b'});
  tap.cancel();
  CHECK(tap.finish().cancelled);
}

void several_buffers_and_summaries_arrive_as_parts() {
  Tap tap({.backend = Backend::cpu, .capacity_bytes = 4096});
  const float values[] = {3, -4};
  const std::uint16_t half_of_one = 0x3800;
  tap.send(nullptr, {{"ab", 2}, {values, sizeof values}}, 7);
  tap.summarize(nullptr, {{values, 2}, {&half_of_one, 1, ElementType::float16}});
  for (const Buffer buffer : tap.receive())
    CHECK(buffer.tag() == 7 && buffer.parts() == 2 && buffer.part(1).size() == sizeof values);
  for (const Buffer buffer : tap.receive()) {
    const Summary first = buffer.summary();
    CHECK(first.count == 2 && first.nans == 0 && first.infinities == 0);
    CHECK(first.min == -4 && first.max == 3 && first.mean == -0.5 && buffer.summary(1).rms == 0.5);
  }
  CHECK(tap.finish().delivered == 2);
}

const bool added = api::add({"tap",
                             {buffers_reach_a_subscriber_with_their_tags, a_buffer_is_pulled,
                              several_buffers_and_summaries_arrive_as_parts}});

}  // namespace
