// push_relaxed, on the CPU backend.
#include <hoststream/channel.hpp>
#include <hoststream/writer.cuh>

#include "check.hpp"

namespace {

using namespace hoststream;

void relaxed_and_fenced_pushes_keep_their_order() {
  CHECK(Writer<int>().push_relaxed(0) == PushResult::cancelled);
  std::vector<int> seen;
  Channel<int> channel({.backend = Backend::cpu});
  channel.subscribe([&](int value) { seen.push_back(value); });
  const Writer<int> out = channel.writer();
  CHECK(out.push_relaxed(1) == PushResult::ok);
  out.push(2);
  out.push_relaxed(3);
  channel.finish();
  CHECK(seen == std::vector{1, 2, 3});
}

const bool added = api::add({"relaxed", {relaxed_and_fenced_pushes_keep_their_order}});

}  // namespace
