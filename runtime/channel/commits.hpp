// The host's half of the protocol: reading commit words and releasing room.
// The producer's half is include/hoststream/detail/device/protocol.hpp.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <optional>

namespace hoststream::detail {

/// Readies a partition's host words and commit words, and returns its first gate.
inline Cursor reset_partition(const Ring& ring, Cursor origin) {
  for (u32 slot = 0; slot < ring.slots(); ++slot) {
    const u32 lap_before = ticket(origin) + slot - ring.slots();
    store<Scope::system>(ring.commit_word(lap_before),
                         CommitWord::of(ring.lap(lap_before), 0, 0, 0).bits);
  }
  const u32 horizon = ticket(origin) + smaller(ring.slots(), min_window);
  store<Scope::system>(ring.host->tail, origin);
  store<Scope::system>(ring.host->horizon, u64{horizon});
  return make_cursor(horizon, position(ring.room(origin))) & ~gate_lock;
}

/// The commit word of a ticket, if its producer has stored it.
inline std::optional<CommitWord> committed(const Ring& ring, u32 ticket) {
  // Acquires the release in `commit`: the records are complete.
  const CommitWord word{load<Scope::system, Order::acquire>(ring.commit_word(ticket))};
  if (word.lap() != ring.lap(ticket)) return std::nullopt;
  return word;
}

/// Lets producers overwrite all that lies before `tail`.
inline void release_until(const Ring& ring, Cursor tail) {
  // Acquired in `next_gate`; protects our reads of those records and commit words.
  store<Scope::system, Order::release>(ring.host->tail, tail);
}

inline u32 horizon(const Ring& ring) {
  return static_cast<u32>(load<Scope::system, Order::acquire>(ring.host->horizon));
}

inline bool producer_blocked(const Ring& ring) {
  return load<Scope::system>(ring.host->blocked) != 0;
}

/// Neighbouring claims whose records lie side by side, though perhaps across the ring's end.
struct Run {
  Cursor end;
  u32 count;
  u32 claims;
  bool misplaced;  ///< The next commit word does not start where the last one ended.
};

/// Joins the claims committed from `from` on, until there are `enough` records, padding follows, or
/// `limit` is reached.
inline Run read_run(const Ring& ring, Cursor from, u32 enough,
                    std::optional<Cursor> limit = std::nullopt) {
  Run run{from, 0, 0, false};
  // Counting tickets on their own keeps each load's address from waiting for the load before.
  for (u32 next = ticket(from); run.count < enough && run.end != limit; ++next) {
    const auto word = committed(ring, next);
    if (!word) break;
    run.misplaced = word->start() != position(run.end);
    if (run.misplaced) break;
    run.count += word->count();
    ++run.claims;
    run.end += step(word->length());
    const bool carried = position(run.end) < word->start();
    if (word->padding() != 0 || carried) break;
  }
  return run;
}

/// The cursor of the first claim committed at or after `from`. Stepping over a hole to it is safe
/// only once the producers have ended.
inline std::optional<Cursor> next_committed(const Ring& ring, Cursor from) {
  const u32 end = horizon(ring);
  for (u32 at = ticket(from); !not_after(end, at); ++at) {
    if (const auto word = committed(ring, at)) return make_cursor(at, word->start());
  }
  return std::nullopt;
}

/// The ticket of the last claim committed at or after `from`, behind holes too.
inline std::optional<u32> last_committed(const Ring& ring, Cursor from) {
  for (u32 at = horizon(ring); !not_after(at, ticket(from)); --at) {
    if (committed(ring, at - 1)) return at - 1;
  }
  return std::nullopt;
}

/// All that is committed at or after some cursor, behind holes too.
struct Unread {
  u64 records = 0;
  u64 claims = 0;
  Cursor steps = 0;
};

inline Unread count_unread(const Ring& ring, Cursor from) {
  Unread unread;
  const u32 end = horizon(ring);
  for (u32 at = ticket(from); !not_after(end, at); ++at) {
    if (const auto word = committed(ring, at)) {
      unread.records += word->count();
      ++unread.claims;
      unread.steps += step(word->length());
    }
  }
  return unread;
}

}  // namespace hoststream::detail
