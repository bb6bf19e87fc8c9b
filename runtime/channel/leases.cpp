#include "channel/leases.hpp"

#include <algorithm>

#include "system/process.hpp"
#include "system/spans.hpp"

namespace hoststream::detail {

Leases::Leases(const Lifecycle& lifecycle, const ChannelConfig& config,
               std::span<Partition> partitions)
    : lifecycle_(lifecycle),
      format_(config.format()),
      partitions_(partitions),
      queues_(partitions.size()) {
  for (const Partition& partition : partitions) queues_[partition.index].tail = partition.released;
}

std::optional<Leases::Offer> Leases::try_receive(std::size_t join_up_to) {
  const std::scoped_lock lock(receive_mutex_);
  if (!first_receiver_) first_receiver_ = this_thread_number();
  if (first_receiver_ != this_thread_number()) several_receivers_ = true;
  if (lifecycle_.cancelled()) return std::nullopt;

  for (std::size_t tried = 0; tried < queues_.size(); ++tried) {
    const u32 partition = next_partition_;
    next_partition_ = (next_partition_ + 1) % queues_.size();
    if (Offer offer{}; queues_[partition].offers.pop(offer)) {
      join(offer, join_up_to);
      add_to(partitions_[partition].delivered, offer.records.count);
      partitions_[partition].bell.ring();  // Its poller may wait for room in the queue, or to end.
      show_readiness();
      return offer;
    }
  }
  return std::nullopt;
}

void Leases::join(Offer& offer, std::size_t most_bytes) {
  auto& waiting = queues_[offer.records.partition].offers;
  if (most_bytes == 0 || waiting.read_available() == 0) return;
  Span all = first_within(format_, offer.records);
  while (waiting.read_available() != 0) {
    const Offer& next = waiting.front();
    if (next.number != offer.number + offer.runs || next.records.data != all.end()) return;
    all.bytes += first_within(format_, next.records).bytes;
    if (all.bytes > most_bytes) return;
    offer.records.count += next.records.count;
    ++offer.runs;
    waiting.pop();
  }
}

void Leases::give_back(int partition, u32 first, u32 runs) noexcept {
  const std::scoped_lock lock(return_mutex_);
  // It has room for every outstanding run.
  for (u32 run = 0; run < runs; ++run) queues_[partition].returns.push(first + run);
}

int Leases::fd() {
  const std::scoped_lock lock(receive_mutex_);
  const int fd = readiness_.open();
  arrivals_.ring();  // Either we see an offer made before a poller's ring, or it sees the fd.
  show_readiness();
  return fd;
}

void Leases::show_readiness() {
  if (!readiness_.is_open()) return;
  readiness_.set(std::ranges::any_of(
      queues_, [](Queues& queues) { return queues.offers.read_available() != 0; }));
}

Leases::Receivers Leases::receivers() {
  const std::scoped_lock lock(receive_mutex_);
  if (!first_receiver_) return Receivers::nobody;
  const bool only_us = !several_receivers_ && first_receiver_ == this_thread_number();
  return only_us ? Receivers::only_this_thread : Receivers::others;
}

bool Leases::ready(u32 partition) {
  Queues& queues = queues_[partition];
  return queues.offers.write_available() >= 2 && queues.next - queues.oldest + 2 <= max_outstanding;
}

void Leases::take(const RawRecords& records, Cursor reached) {
  Queues& queues = queues_[records.partition];
  const u32 number = queues.next++;
  queues.entry(number) = {reached, records.count == 0};
  if (records.count == 0) return;
  queues.offers.push({records, number});
  arrivals_.ring();
  if (readiness_.is_open()) {
    const std::scoped_lock lock(receive_mutex_);
    show_readiness();
  }
}

Cursor Leases::released(u32 partition) {
  Queues& queues = queues_[partition];
  queues.returns.consume_all([&](u32 number) { queues.entry(number).released = true; });
  while (queues.oldest != queues.next && queues.entry(queues.oldest).released) {
    queues.tail = queues.entry(queues.oldest++).reached;
  }
  return queues.tail;
}

}  // namespace hoststream::detail
