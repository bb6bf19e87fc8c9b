#include "delivery/leases.hpp"

#include <algorithm>

namespace hoststream::detail {

Leases::Leases(State& state) : state_(state), lanes_(state.partitions()) {
  for (Lane& lane : lanes_) lane.tail = state.origin.cursor;
}

std::optional<Leases::Offer> Leases::try_receive(std::size_t join_up_to) {
  const std::scoped_lock lock(receive_mutex_);
  if (!first_receiver_) first_receiver_ = std::this_thread::get_id();
  if (first_receiver_ != std::this_thread::get_id()) several_receivers_ = true;
  if (state_.cancelled) return std::nullopt;

  for (std::size_t tried = 0; tried < lanes_.size(); ++tried) {
    const u32 partition = next_lane_;
    next_lane_ = (next_lane_ + 1) % lanes_.size();
    if (Offer offer{}; lanes_[partition].offers.pop(offer)) {
      join(offer, join_up_to);
      add_to(state_.progress[partition].delivered, offer.records.count);
      show_readiness();
      return offer;
    }
  }
  return std::nullopt;
}

void Leases::join(Offer& offer, std::size_t most) {
  auto& waiting = lanes_[offer.records.partition].offers;
  const std::size_t record_bytes = state_.storage->shape().record_bytes;
  RawRecords& all = offer.records;
  while (all.count < most && waiting.read_available() != 0) {
    const Offer& next = waiting.front();
    const Byte* end = static_cast<const Byte*>(all.data) + all.count * record_bytes;
    const bool follows = next.number == offer.number + offer.runs && next.records.data == end;
    if (!follows || all.count + next.records.count > most) return;
    all.count += next.records.count;
    ++offer.runs;
    waiting.pop();
  }
}

void Leases::give_back(int partition, u32 first, u32 runs) noexcept {
  const std::scoped_lock lock(return_mutex_);
  // It has room for every outstanding run.
  for (u32 run = 0; run < runs; ++run) lanes_[partition].returns.push(first + run);
}

int Leases::fd() {
  const std::scoped_lock lock(receive_mutex_);
  const int fd = state_.readiness.open();
  state_.arrivals.ring();  // Either we see an offer made before a poller's ring, or it sees the fd.
  show_readiness();
  return fd;
}

void Leases::show_readiness() {
  if (!state_.readiness.is_open()) return;
  state_.readiness.set(
      std::ranges::any_of(lanes_, [](Lane& lane) { return lane.offers.read_available() != 0; }));
}

Leases::Receivers Leases::receivers() {
  const std::scoped_lock lock(receive_mutex_);
  if (!first_receiver_) return Receivers::nobody;
  const bool only_us = !several_receivers_ && first_receiver_ == std::this_thread::get_id();
  return only_us ? Receivers::only_this_thread : Receivers::others;
}

bool Leases::ready(u32 partition) {
  Lane& lane = lanes_[partition];
  return lane.offers.write_available() >= 2 && lane.next - lane.oldest + 2 <= max_outstanding;
}

void Leases::take(const RawRecords& records, Cursor reached) {
  Lane& lane = lanes_[records.partition];
  const u32 number = lane.next++;
  lane.entry(number) = {reached, records.count == 0};
  if (records.count == 0) return;
  lane.offers.push({records, number});
  state_.arrivals.ring();
  if (state_.readiness.is_open()) {
    const std::scoped_lock lock(receive_mutex_);
    show_readiness();
  }
}

Cursor Leases::released(u32 partition) {
  Lane& lane = lanes_[partition];
  lane.returns.consume_all([&](u32 number) { lane.entry(number).released = true; });
  while (lane.oldest != lane.next && lane.entry(lane.oldest).released) {
    lane.tail = lane.entry(lane.oldest++).reached;
  }
  return lane.tail;
}

}  // namespace hoststream::detail
