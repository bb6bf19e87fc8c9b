#include "channel/holding.hpp"

#include <algorithm>
#include <atomic>
#include <utility>

namespace hoststream::detail {
namespace {

/// After lanes have held in vain, none holds for this many times as long. So lanes that do wait for
/// each other lose only a few percent of their time.
constexpr int rest_factor = 32;

bool is_unread(const Partition& partition, Cursor end) { return !within(end, partition.read); }

bool producer_waits(const Partition& partition) {
  const Cursor end = wanted(partition.ring);
  return producer_blocked(partition.ring) ||
         (is_unread(partition, end) && !committed(partition.ring, ticket(end) - 1));
}

}  // namespace

Holding::Holding(std::span<const Partition> partitions, Seconds stall_timeout)
    : partitions_(partitions),
      // No more looks come while a stall is being reported.
      longest_hold_(std::min(Seconds(1), stall_timeout / 2)),
      watches_(partitions.size()) {}

bool Holding::has_hole(const Partition& partition) {
  return is_unread(partition, wanted(partition.ring)) &&
         !committed(partition.ring, ticket(partition.read));
}

void Holding::note_lasting_hole(const Partition& partition) {
  const std::scoped_lock lock(mutex_);
  watches_[partition.index].at_hole = true;
  if (producer_waits(partition)) let_sleep_after(longest_hole);
  tell_kernels();
}

void Holding::note_hole_filled(const Partition& partition) {
  const std::scoped_lock lock(mutex_);
  watches_[partition.index].at_hole = false;
  tell_kernels();
}

void Holding::look(const Partition& partition) {
  const std::scoped_lock lock(mutex_);
  Watch& watch = watches_[partition.index];
  const Cursor tail = partition.released;
  if (std::exchange(watch.tail, tail) != tail || !producer_waits(partition)) {
    watch.waited.restart();
  } else if (watch.waited.elapsed() >= longest_hold_) {
    let_sleep_after(longest_hold_);
  }
  if (since_sleep_.elapsed() >= sleep_for_) sleep_for_ = Seconds(0);
  tell_kernels();
}

void Holding::let_sleep_after(Seconds held) {
  some_have_slept_ = true;
  sleep_for_ = std::max(sleep_for_ - since_sleep_.elapsed(), held * rest_factor);
  since_sleep_.restart();
}

void Holding::tell_kernels() {
  const bool any_hole = std::ranges::any_of(watches_, &Watch::at_hole);
  const bool may_sleep = sleep_for_ > Seconds(0) || (any_hole && some_have_slept_);
  const u64 flags = (any_hole ? gate_yield : 0) | (may_sleep ? gate_sleep : 0);
  const u64 changed = std::exchange(flags_, flags) ^ flags;
  if (changed == 0) return;
  for (const Partition& partition : partitions_)
    std::atomic_ref(partition.ring.host->limit) ^= changed;
}

}  // namespace hoststream::detail
