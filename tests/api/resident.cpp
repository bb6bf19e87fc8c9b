// Resident, on the CPU backend.
#include <hoststream/feed.hpp>
#include <hoststream/resident.hpp>

#include "check.hpp"

namespace {

using namespace hoststream;
using namespace std::chrono_literals;

static_assert(SliceOptions{}.slice == 2ms);
static_assert(!ReadResult{}.paused && std::is_nothrow_move_constructible_v<Resident>);

void a_sum_is_kept_across_slices_and_pushed_once() {
  std::vector<int> sums;
  int sum = 0;
  Channel<int> channel({.backend = Backend::cpu});
  channel.subscribe([&](int value) { sums.push_back(value); });
  Feed<int> feed(channel);
  const auto launch = [&](CUstream_st* /*stream*/) {
    const Reader<int> in = feed.reader();
    const Writer<int> out = channel.writer();
    ReadResult got;
    for (int value = 0; (got = in.read(value));) sum += value;
    CHECK(got.ended && got.stopped == got.paused && out.paused() == got.paused);
    if (!got.paused) out.push(sum);
  };
  const Resident resident(channel, launch, SliceOptions{.slice = 100us});
  for (int value = 1; value <= 100; ++value) feed.write(value);
  feed.finish();
  CHECK(sums == std::vector{5050});
}

const bool added = api::add({"resident", {a_sum_is_kept_across_slices_and_pushed_once}});

}  // namespace
