// Three readers and a host on one tiny feed, running the real feed_protocol.hpp and head.hpp.
// As in model.hpp, records are Relacy variables, and plain members are the check's own books.
#pragma once

#include <array>
#include <hoststream/detail/device/feed_protocol.hpp>

#include "feed/head.hpp"
#include "model.hpp"

namespace hoststream::detail {

class FeedModel {
 public:
  explicit FeedModel(const Scenario& scenario) : scenario_(scenario) {
    ring_.owner = ring_.handle = reinterpret_cast<u64>(&anchor_);
    anchor_.status = &status_;
    anchor_.partitions = 0;
    ring_.device = &device_;
    ring_.host = &host_;
    ring_.capacity = scenario.capacity;
    ring_.slots = scenario.capacity + scenario.lag;
    ring_.partitions = 1;
    store<Scope::device>(device_.lock, ring_.unlocked());
    if (scenario.host == Host::pauses) {
      store<Scope::system>(status_.requests, sliced_bit);
      store<Scope::system>(status_.slice_length, u64{1});
    }
    RL_ASSERT(ring_.slots <= data_.size());
  }

  void run_device(u32 /*reader*/) {
    for (;;) {
      const Copying copying = rl::rand(2) == 0 ? Copying::in_one_piece : Copying::one_a_lane;
      const Taking taking = take(ring_, 1 + rl::rand(3), rl::rand(4) != 0, copying);
      if (taking.found == Found::nothing) {
        pause(0);
        continue;
      }
      if (taking.found == Found::pause) {
        RL_ASSERT(scenario_.host == Host::pauses);
        return;
      }
      if (taking.found != Found::records) {
        RL_ASSERT(taking.found == Found::end ? read_ == records : scenario_.host == Host::cancels);
        return;
      }
      RL_ASSERT(taking.count != 0);
      RL_ASSERT(copying == Copying::one_a_lane || taking.offset + taking.count <= ring_.slots);
      RL_ASSERT(!taking.carried.valid ||
                (taking.count == 1 && taking.carried.bytes == in_both_halves(read_)));
      for (u32 i = 0; i < taking.count; ++i)
        RL_ASSERT(data_[ring_.wrapped(taking.offset + i)](RL_INFO) == read_++);
      give_back(ring_, taking);
    }
  }

  void run_host() {
    u32 goal = scenario_.host == Host::cancels ? rl::rand(records) : records;
    if (scenario_.host == Host::pauses)
      goal = ring_.capacity;  // The readers may leave at any time.
    for (u32 written = 0; written < goal;) {
      const auto room = static_cast<u32>(writable_until(ring_) - written);
      const u32 count = smaller(smaller(room, goal - written), 1 + rl::rand(3));
      for (u32 i = written; i < written + count; ++i) data_[i % ring_.slots](RL_INFO) = i;
      written += count;
      RL_ASSERT(count == 0 || publish_until(host_, written, in_both_halves(written - 1)));
      if (count == 0) pause(0);
    }
    if (scenario_.host == Host::cancels) {
      fetch_or<Scope::system, Order::release>(status_.requests, request_bits);
    } else if (scenario_.host != Host::pauses) {
      close_head(host_);
      RL_ASSERT(!publish_until(host_, goal + 1, 0));
    }
  }

  void audit() {
    RL_ASSERT(scenario_.host != Host::consumes || written_of(host_) == records);
    // The host learns of every pause, and so launches again.
    RL_ASSERT((load<Scope::system>(status_.slice_ended) != 0) == (scenario_.host == Host::pauses));
    RL_ASSERT(taken_of(host_) == read_ && load<Scope::device>(device_.lock) == ring_.unlocked());
    // However far the tail lags, a writer finds the whole capacity.
    RL_ASSERT(writable_until(ring_) == read_ + ring_.capacity);
  }

 private:
  static constexpr u32 records = 12;

  static u64 in_both_halves(u32 record) { return u64{record} << 32 | record; }

  alignas(anchor_alignment) Anchor anchor_;
  FeedDeviceControl device_;
  HostStatus status_;
  FeedHostControl host_;
  std::array<rl::var<u32>, 5> data_;

  const Scenario& scenario_;
  FeedRing ring_{};
  u32 read_ = 0;
};

}  // namespace hoststream::detail
