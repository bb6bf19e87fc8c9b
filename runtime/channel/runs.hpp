// Joins committed claims into runs. These are the poller's inner loops.
#pragma once

#include <optional>

#include "channel/commits.hpp"

namespace hoststream::detail {

/// Neighbouring claims whose records lie side by side, though perhaps across the ring's end.
struct Run {
  Cursor end;
  u32 count = 0;
  u32 claims : 29 = 0;
  bool has_packets : 1 = false;
  bool misplaced : 1 = false;  ///< The next claim does not start where the last one ended.
  bool caught_up : 1 = false;  ///< It ends only because the next claim is not committed yet.
};
// A larger one would be returned by way of the stack, which doubles the time for a short run.
static_assert(sizeof(Run) == 16);

/// Extends `run` by the claims that have commit words, until it has `enough` records or reaches
/// `limit`. Returns true if it has stopped only for want of the next word.
[[gnu::always_inline]] inline bool join_commit_words(const Ring& shared, Run& run, u32 enough,
                                                     std::optional<Cursor> limit = std::nullopt) {
  // These copies stay in registers, although every turn has an acquire.
  const Ring ring = shared;
  Cursor end = run.end;
  u32 count = run.count;
  u32 claims = run.claims;
  bool open = true;
  // Counting tickets on their own keeps each load's address from waiting for the load before.
  for (u32 next = ticket(end); open && end != limit; ++next) {
    const auto word = stored_commit_word(ring, next);
    if (!word) break;
    if (word->start() != position(end)) {
      run = {.end = end, .count = count, .claims = claims, .misplaced = true};
      return false;
    }
    count += word->count();
    ++claims;
    end += step(word->length());
    const bool carried = position(end) < word->start();
    open = word->padding() == 0 && !carried && count < enough;
  }
  run = {.end = end, .count = count, .claims = claims};
  return open;
}

/// Extends `run` by the claims that came as packets, until it has `enough` records. For each it
/// calls `unpack(offset, packet)`, which must put the record at that place of the ring. Returns
/// true if it has added any, and more may follow.
template <u32 Length, class Unpack>
bool join_packets(const Ring& ring, Run& run, u32 enough, Unpack unpack) {
  const u32 first = ticket(run.end);
  const u32 start = position(run.end);
  const u32 offset = ring.offset(start);
  const u32 tag = ring.packet_lap(first);
  // Stopping where the packets or the records wrap keeps the loop short.
  const u32 to_last_packet = ring.packet_slots() - first % ring.packet_slots();
  const u32 most = smaller(enough - run.count, smaller(to_last_packet, ring.capacity - offset));
  const Word* words = ring.packet(first, Packet<Length>::size);
  u32 joined = 0;
  for (; joined != most; ++joined, words += Packet<Length>::size) {
    const auto packet = load_packet<Length>(words);
    if (!packet.whole(tag)) break;
    if (packet.start() != start + joined) {
      run.misplaced = true;
      break;
    }
    unpack(offset + joined, packet);
  }
  run.count += joined;
  run.claims += joined;
  run.end += joined * step(1);
  return joined != 0 && run.count < enough && !run.misplaced;
}

/// Joins the claims committed from `from` on, until there are `enough` records, padding follows, or
/// `limit` is reached. The ring must have no packets.
inline Run read_run(const Ring& ring, Cursor from, u32 enough,
                    std::optional<Cursor> limit = std::nullopt) {
  Run run{from};
  run.caught_up = join_commit_words(ring, run, enough, limit) && run.end != limit;
  return run;
}

/// Joins claims as `read_run` does, in a ring with packets. It stays with one kind of claim while
/// it can, so that the other kind's memory is hardly read.
template <u32 Length, class Unpack>
Run read_mixed_run(const Ring& ring, Cursor from, u32 enough, Unpack unpack) {
  Run run{from};
  bool has_packets = false;
  while (join_commit_words(ring, run, enough)) {
    if (join_packets<Length>(ring, run, enough, unpack)) {
      has_packets = true;
      continue;
    }
    run.caught_up = run.count < enough && !run.misplaced;
    break;
  }
  run.has_packets = has_packets;
  return run;
}

}  // namespace hoststream::detail
