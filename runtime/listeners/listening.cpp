#include "listeners/listening.hpp"

#include <cstring>
#include <hoststream/detail/device/platform.hpp>
#include <utility>

#include "system/arguments.hpp"
#include "system/trace.hpp"

namespace hoststream::detail {
namespace {

constexpr std::size_t most_bytes = std::size_t{1} << 30;

ListenOptions validated(const ListenOptions& options, RecordFormat format) {
  checked_enum<Overflow>("overflow", static_cast<int>(options.overflow));
  require(options.capacity_bytes >= format.bytes && options.capacity_bytes <= most_bytes,
          "capacity_bytes", options.capacity_bytes, format.bytes, " (one record) to ",
          size_text(most_bytes));
  require(options.min_records >= 1 && options.min_records <= most_bytes / format.bytes,
          "min_records", options.min_records, "1 to ", most_bytes / format.bytes, " (1 GiB)");
  require(options.max_delay >= Seconds(0), "max_delay", time_text(options.max_delay),
          "0 s or more");
  return options;
}

}  // namespace

Listening::Listening(Lifecycle& lifecycle, RecordFormat format, u32 partitions, RawListen callback,
                     const ListenOptions& options)
    : lifecycle_(lifecycle),
      format_(format),
      options_(validated(options, format)),
      callback_(std::move(callback)) {
  for (u32 p = 0; p < partitions; ++p) inlets_.emplace_back(p, format, options.capacity_bytes);
}

void Listening::run() noexcept {
  try {
    for (Waiter waiter(arrivals_); !gives_up();) {
      const std::uint32_t seen = arrivals_.rings();
      const bool last_look = !accepts();
      if (serve_all(last_look)) {
        waiter.reset();
      } else if (last_look) {
        break;
      } else if (options_.min_records == 1) {
        waiter.pause(forever);
      } else {
        arrivals_.sleep(seen, time_until_due());  // Spinning would not make a batch come sooner.
      }
    }
  } catch (...) {
    failure_ = std::current_exception();
  }
  end();
}

void Listening::end() noexcept {
  close(State::input_ended);
  final_stats_ = stats();
  if (failure_ || gives_up()) {
    u64 offered = 0;
    for (const Inlet& inlet : inlets_) offered += inlet.queue.offered();
    final_stats_ = {final_stats_.delivered, offered - final_stats_.delivered, failure_ != nullptr};
  }
  final_stats_.cancelled = cut_short();
  callback_ = nullptr;
  pieces_.clear();
  for (Inlet& inlet : inlets_) {
    inlet.queue.clear();
    inlet.pages = std::vector<Page>();
  }
  ended_ = true;
}

bool Listening::serve_all(bool flush) {
  bool worked = false;
  for (Inlet& inlet : inlets_) worked |= serve(inlet, flush);
  return worked;
}

bool Listening::serve(Inlet& inlet, bool flush) {
  flush = flush || inlet.flush_until > inlet.delivered;  // Before the look, which then finds all.
  const u64 arrived_at = inlet.arrived_at != 0 ? inlet.arrived_at.exchange(0) : 0;
  take_pieces(inlet);
  if (!blocks()) skip_to_newest(inlet);
  const bool found = !pieces_.empty();
  const Span& gathered = inlet.gathered;
  // A call's records have no gap.
  if (found && gathered.end_sequence() != pieces_.front().records.sequence) deliver_gathered(inlet);
  if (found && gathered.bytes == 0 && options_.min_records > 1) {
    inlet.oldest_at = arrived_at != 0 ? arrived_at : host_nanoseconds();
  }
  for (; !pieces_.empty(); pieces_.pop_front()) {
    const Piece& piece = pieces_.front();
    if (pieces_.size() == 1 && gathered.bytes == 0 && suffices(piece.records.count, piece.bytes)) {
      call(inlet, piece.records);
    } else {
      gather(inlet, piece);
    }
    inlet.queue.release(piece.bytes);
    room_.ring();
  }
  const bool due =
      gathered.bytes != 0 &&
      (flush || suffices(gathered.records.count, gathered.bytes) || time_left(inlet) <= Seconds(0));
  if (due) deliver_gathered(inlet);
  return found || due;
}

/// A blocking listener takes what it needs for one call, and a dropping one all that waits.
void Listening::take_pieces(Inlet& inlet) {
  std::size_t records = inlet.gathered.records.count;
  std::size_t bytes = inlet.gathered.bytes;
  while (pieces_.size() <= inlet.queue.slots() && !(blocks() && suffices(records, bytes))) {
    std::optional<Piece> piece = inlet.queue.next();
    if (!piece) return;
    records += piece->records.count;
    bytes += piece->bytes;
    pieces_.push_back(std::move(*piece));
  }
}

/// Keeps the newest records that have no gap between them and fit in the queue's capacity.
void Listening::skip_to_newest(Inlet& inlet) {
  const auto skip = [&](const Span& old) {
    dropped_ += old.records.count;
    inlet.queue.release(old.bytes);
  };
  std::size_t bytes = 0;
  std::size_t first = pieces_.size();
  for (; first != 0 && bytes < options_.capacity_bytes; bytes += pieces_[--first].bytes) {
    if (bytes != 0 && pieces_[first - 1].end_sequence() != pieces_[first].records.sequence) break;
  }
  for (; first != 0; --first, pieces_.pop_front()) skip(pieces_.front());
  if (bytes <= options_.capacity_bytes) return;
  Span& oldest = pieces_.front();
  const Span old = first_within(format_, oldest.records, bytes - options_.capacity_bytes);
  skip(old);
  oldest = {after(old, oldest.records), oldest.bytes - old.bytes};
}

void Listening::gather(Inlet& inlet, const Span& more) {
  Span& gathered = inlet.gathered;
  if (gathered.bytes == 0) {
    gathered.records = {nullptr, 0, more.records.partition, more.records.sequence};
    // Any message may be the one that brings their bytes to the capacity.
    if (!format_.messages) inlet.wake_at = more.records.sequence + options_.min_records;
  }
  const std::size_t pages = (gathered.bytes + more.bytes) / sizeof(Page) + 1;
  try {
    if (inlet.pages.size() < pages) inlet.pages.resize(pages);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): shorter calls need no memory
  }
  if (inlet.pages.size() < pages) {
    deliver_gathered(inlet);
    inlet.wake_at = 0;
    return call(inlet, more.records);
  }
  auto* const start = reinterpret_cast<Byte*>(inlet.pages.data());
  std::memcpy(start + gathered.bytes, more.begin(), more.bytes);
  gathered.records.data = start;
  gathered.records.count += more.records.count;
  gathered.bytes += more.bytes;
}

void Listening::deliver_gathered(Inlet& inlet) {
  if (inlet.gathered.bytes == 0) return;
  inlet.wake_at = 0;
  call(inlet, std::exchange(inlet.gathered, {}).records);
}

void Listening::call(Inlet& inlet, const RawRecords& records) {
  if (gives_up()) return;
  const TraceRange range("listener", records.count);
  inlet.call_began = host_nanoseconds() | 1;
  callback_(records);
  inlet.call_began = 0;
  inlet.delivered += records.count;
}

/// Long messages would make `min_records` of them too large, so the capacity bounds those too.
bool Listening::suffices(std::size_t records, std::size_t bytes) const {
  return records >= options_.min_records || (format_.messages && bytes >= options_.capacity_bytes);
}

Seconds Listening::time_until_due() const {
  Seconds least = forever;
  for (const Inlet& inlet : inlets_) {
    if (inlet.gathered.bytes == 0) continue;
    least = std::min(least, time_left(inlet));
  }
  return least;
}

Seconds Listening::time_left(const Inlet& inlet) const {
  return options_.max_delay - std::chrono::nanoseconds(host_nanoseconds() - inlet.oldest_at);
}

void Listening::expect(const std::shared_ptr<Chunk>& chunk, const Span& span) {
  Inlet& inlet = inlets_[span.records.partition];
  if (const u64 discarded = inlet.queue.expect(chunk, span)) dropped_ += discarded;
  if (options_.max_delay < forever && inlet.arrived_at == 0) inlet.arrived_at = host_nanoseconds();
}

bool Listening::shed(u32 partition) {
  const u64 discarded = blocks() ? 0 : queue(partition).discard_oldest();
  dropped_ += discarded;
  return discarded != 0;
}

void Listening::miss(const RawRecords& records) {
  queue(records.partition).count_missed(records.count);
  dropped_ += records.count;
}

void Listening::announce(const Span& appended) {
  const Inlet& inlet = inlets_[appended.records.partition];
  // The listener stores `wake_at` before it looks for records, so one of us sees the other.
  if (appended.end_sequence() >= inlet.wake_at ||
      inlet.queue.held_bytes() >= options_.capacity_bytes / 2) {
    arrivals_.ring();
  }
}

void Listening::await_room(const std::function<bool()>& has_room) {
  arrivals_.ring();
  // A cancel rings no bell here, so the naps are short.
  for (Waiter waiter(room_); accepts() && !lifecycle_.cancelled() && !has_room();) {
    waiter.pause(std::chrono::milliseconds(1));
  }
}

void Listening::close(State why) noexcept {
  for (State before = state_; before < why;) state_.compare_exchange_weak(before, why);
  arrivals_.ring();
  room_.ring();
}

std::function<bool()> Listening::flush() {
  std::vector<u64> goals;
  for (Inlet& inlet : inlets_) {
    const u64 goal = goals.emplace_back(inlet.queue.offered());
    for (u64 before = inlet.flush_until; before < goal;) {
      inlet.flush_until.compare_exchange_weak(before, goal);
    }
  }
  arrivals_.ring();
  return [this, goals] {
    const auto reached = [](const Inlet& inlet, u64 goal) { return inlet.delivered >= goal; };
    return ended() || std::ranges::equal(inlets_, goals, reached);
  };
}

ListenerStats Listening::stats() const noexcept {
  if (ended()) return final_stats_;
  ListenerStats now{.dropped = dropped_, .cancelled = cut_short()};
  for (const Inlet& inlet : inlets_) now.delivered += inlet.delivered;
  return now;
}

/// Destroying a channel cancels it, but after its end that takes nothing from a listener.
bool Listening::cut_short() const {
  return lifecycle_.cancelled() && lifecycle_.stats_with({}).cancelled;
}

}  // namespace hoststream::detail
