#include "listeners/fanout.hpp"

#include <cstring>
#include <hoststream/error.hpp>

#include "system/text.hpp"

namespace hoststream::detail {

void Fanout::add(std::shared_ptr<Listening> listener) {
  const std::scoped_lock lock(mutex_);
  if (ended_) listener->close(Listening::State::input_ended);
  listeners_.push_back(std::move(listener));
  any_ = true;
  ++version_;
}

void Fanout::remove(const Listening& listener) noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase_if(listeners_, [&](const auto& one) { return one.get() == &listener; });
  any_ = !listeners_.empty();
  ++version_;
}

void Fanout::end() noexcept {
  const std::scoped_lock lock(mutex_);
  ended_ = true;
  for (const auto& listener : listeners_) listener->close(Listening::State::input_ended);
  for (Outlet& outlet : outlets_) {
    outlet.listeners.clear();
    outlet.pool.reset();
    outlet.chunk.reset();
  }
}

void Fanout::distribute(RawRecords records) {
  const u32 partition = records.partition;
  Outlet& outlet = outlets_[partition];
  while (records.count != 0 && !lifecycle_.cancelled()) {
    refresh(outlet);
    if (outlet.listeners.empty()) return;
    const std::size_t first = bytes_of_record(format_, records.data);
    const auto left = [&] { return Chunk::capacity - outlet.chunk->filled.load().bytes; };
    if (outlet.chunk && left() < first) outlet.chunk.reset();
    const std::size_t room = find_room(outlet, partition, first);
    if (room == 0) continue;
    if (!outlet.chunk && !start_chunk(outlet, records)) return;
    const Span span = first_within(format_, records, std::min(room, left()));
    append(outlet, span);
    records = after(span, records);
  }
}

void Fanout::refresh(Outlet& outlet) {
  if (outlet.version == version_ && std::ranges::all_of(outlet.listeners, &Listening::accepts))
    return;
  const bool one_has_left = !std::ranges::all_of(outlet.listeners, &Listening::accepts);
  {
    const std::scoped_lock lock(mutex_);
    outlet.version = version_;
    outlet.listeners = listeners_;
  }
  std::erase_if(outlet.listeners, [](const auto& listener) { return !listener->accepts(); });
  if (outlet.listeners.empty()) {
    outlet.chunk.reset();
    outlet.pool.reset();
  } else if (!outlet.pool || one_has_left) {
    // A new pool gives back the chunks that a large queue has needed.
    outlet.pool = std::make_shared<ChunkPool>();
  }
}

bool Fanout::start_chunk(Outlet& outlet, const RawRecords& records) {
  while (!outlet.chunk) {
    try {
      outlet.chunk = outlet.pool->take(records.sequence);
    } catch (const std::bad_alloc&) {
      const auto sheds = [&](const auto& listener) { return listener->shed(records.partition); };
      if (std::ranges::count_if(outlet.listeners, sheds) != 0) continue;
      if (std::ranges::none_of(outlet.listeners, &Listening::blocks)) {
        for (const auto& listener : outlet.listeners) listener->miss(records);
        return false;
      }
      throw Error(
          message("the host has no memory left for a listener's queue. Lower the "
                  "listener's capacity_bytes."));
    }
  }
  return true;
}

std::size_t Fanout::find_room(Outlet& outlet, u32 partition, std::size_t first_bytes) {
  std::size_t least = SIZE_MAX;
  for (const auto& listener : outlet.listeners) {
    if (!listener->blocks()) continue;
    const ListenerQueue& queue = listener->queue(partition);
    const auto room = [&] {
      return queue.can_follow(outlet.chunk.get()) ? queue.room(first_bytes) : 0;
    };
    least = std::min(least, room());
    if (least >= first_bytes) continue;
    outlet.waiting = true;
    listener->await_room([&] { return room() >= first_bytes; });
    outlet.waiting = false;
    return 0;
  }
  return least;
}

void Fanout::append(Outlet& outlet, const Span& span) {
  Chunk& chunk = *outlet.chunk;
  Chunk::Extent filled = chunk.filled;
  std::memcpy(chunk.bytes.data() + filled.bytes, span.begin(), span.bytes);
  for (const auto& listener : outlet.listeners) listener->expect(outlet.chunk, span);
  filled.records += span.records.count;
  filled.bytes += span.bytes;
  chunk.filled = filled;
  for (const auto& listener : outlet.listeners) listener->announce(span);
}

std::function<bool()> Fanout::flush() {
  std::vector<std::pair<std::shared_ptr<Listening>, std::function<bool()>>> flushes;
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : listeners_) {
    if (listener->blocks()) flushes.emplace_back(listener, listener->flush());
  }
  return [flushes] {
    return std::ranges::all_of(flushes, [](const auto& one) { return one.second(); });
  };
}

void Fanout::wake() const {
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : listeners_) listener->wake();
}

bool Fanout::has_blocking() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::any_of(listeners_, &Listening::blocks);
}

u64 Fanout::oldest_call(u32 partition) const {
  u64 oldest = 0;
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : listeners_) {
    const u64 began = listener->blocks() ? listener->call_began(partition) : 0;
    if (began != 0 && (oldest == 0 || began < oldest)) oldest = began;
  }
  return oldest;
}

}  // namespace hoststream::detail
