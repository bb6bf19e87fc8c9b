// Channel, Records and Lease, on the CPU backend.
#include <poll.h>
#include <sched.h>

#include <atomic>
#include <hoststream/channel.hpp>
#include <span>

#include "check.hpp"

namespace {

using namespace std::chrono_literals;
using namespace hoststream;

static_assert(std::is_move_constructible_v<Channel<int>> &&
              std::is_move_assignable_v<Channel<int>>);
static_assert(std::is_default_constructible_v<Channel<int>>);
static_assert(std::ranges::contiguous_range<Records<int>>);

void subscribers_see_every_record() {
  for (const Mode mode : {Mode::zerocopy, Mode::batch}) {
    Channel<int> channel({.mode = mode,
                          .backend = Backend::cpu,
                          .device = std::nullopt,
                          .capacity_bytes = 5000,
                          .partitions = 2,
                          .overflow = Overflow::block,
                          .wait = Wait::spin,
                          .batch_bytes = 64,
                          .linger = 1ms,
                          .consumer_cpus = {sched_getcpu()},
                          .stall_timeout = forever,
                          .on_stall = [](const Stall&) { CHECK(false); }});
    CHECK(channel.capacity() == 1024 && channel.partitions() == 2);
    std::vector<int> singly;
    std::vector<int> batched;
    Stats at_end;
    channel.subscribe([&](const int& value) { singly.push_back(value); },
                      {.concurrent = false, .on_end = [&](const Stats& stats) { at_end = stats; }});
    channel.subscribe_batches(
        [&](Records<int> records) {
          const std::span<const int> span = records;
          CHECK(!records.empty() && span.data() == records.data() && span.size() == records.size());
          CHECK(records.partition() == 1 && records.sequence() == batched.size());
          CHECK(&records[0] == records.data());
          batched.insert(batched.end(), records.begin(), records.end());
        },
        {.concurrent = true});

    const Writer<int> out = channel.writer(1);
    out.push(1);
    channel.drain();
    CHECK(channel.stats().delivered == 1);
    out.push(2);
    CHECK(channel.drain_for(60s));
    out.push(3);
    const Stats stats = channel.finish();
    CHECK(stats == Stats{.delivered = 3} && at_end.delivered == 3);
    CHECK(singly == std::vector{1, 2, 3} && batched == singly);
    HAS_TYPE(channel.finish_for(0s), std::optional<Stats>);
    CHECK(channel.finish_for(60s) == stats && out.push(4) == PushResult::cancelled);
  }
}

void leases_bring_records_a_timeout_or_the_end() {
  CHECK(!Lease<int>() && Records<int>().empty());
  Channel<int> channel({.backend = Backend::cpu});
  pollfd ready{.fd = channel.fd(), .events = POLLIN, .revents = 0};
  const Lease<int> none = channel.receive(0s);
  CHECK(!none && none.timed_out() && !none.ended());

  channel.writer().push(7);
  CHECK(poll(&ready, 1, 60'000) == 1);
  CHECK(!channel.drain_for(0s));
  channel.close();
  CHECK(!channel.finish_for(0s));
  Lease<int> lease;
  lease = channel.receive();
  CHECK(lease && !lease.timed_out() && !lease.ended() && lease.records().size() == 1);
  CHECK(std::vector(lease.begin(), lease.end()) == std::vector{7});
  lease.release();
  CHECK(!lease && channel.receive(forever).ended() && channel.finish().delivered == 1);
}

void a_stop_delivers_and_a_cancel_discards() {
  Channel<int> channel(
      {.backend = Backend::cpu, .capacity_bytes = 2 * sizeof(int), .overflow = Overflow::drop});
  static_assert(noexcept(channel.request_stop()) && noexcept(channel.cancel()) &&
                noexcept(channel.stats()));
  const Writer<int> out = channel.writer();
  CHECK(!out.stop_requested());
  channel.request_stop();
  while (!out.stop_requested()) sched_yield();
  CHECK(out.push(1) == PushResult::ok && out.push(2) == PushResult::ok);
  CHECK(out.push(3) == PushResult::dropped);
  channel.cancel();
  const Stats stats = channel.finish();
  CHECK(stats.delivered == 0 && stats.dropped == 1 && stats.discarded == 2);
  CHECK(stats.exact && stats.cancelled && !stats.failed);
}

void a_stall_is_reported_and_can_cancel() {
  std::atomic<bool> told = false;
  Channel<int> channel(
      {.backend = Backend::cpu, .stall_timeout = 10ms, .on_stall = [&](const Stall& stall) {
         CHECK(stall.cause == StallCause::no_consumer && stall.partition == 0);
         CHECK(stall.duration > 0s && !stall.message.empty());
         stall.cancel();
         told = true;
       }});
  channel.writer().push(1);
  while (!told) sched_yield();
  CHECK(channel.finish().cancelled);
}

void failures_keep_their_types() {
  CHECK_THROWS(std::invalid_argument, Channel<int>({.backend = Backend::cpu, .partitions = 0}));

  struct Mine {};
  Channel<int> channel({.backend = Backend::cpu});
  channel.subscribe([](int) { throw Mine{}; });
  channel.writer().push(1);
  CHECK_THROWS(std::logic_error, channel.subscribe([](int) {}));
  CHECK_THROWS(std::logic_error, channel.receive(0s));
  CHECK_THROWS(Mine, channel.finish());
  CHECK(channel.stats().failed);
}

void the_cache_can_be_emptied() {
  HAS_TYPE(trim_cache(), std::size_t);
  trim_cache();
  CHECK(trim_cache() == 0);
}

const bool added =
    api::add({"channel",
              {subscribers_see_every_record, leases_bring_records_a_timeout_or_the_end,
               a_stop_delivers_and_a_cancel_discards, a_stall_is_reported_and_can_cancel,
               failures_keep_their_types, the_cache_can_be_emptied}});

}  // namespace
