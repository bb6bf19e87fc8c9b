// The host's half of the protocol: reading commit words and packets, and releasing room.
// The producer's half is protocol.hpp in include/hoststream/detail/device.
#pragma once

#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <hoststream/detail/wire/packet.hpp>
#include <optional>

namespace hoststream::detail {

/// Makes a ticket's commit word say that it is from that ticket's lap, as if it had been used.
inline void stamp_commit_word(const Ring& ring, u32 ticket) {
  store<Scope::system>(ring.commit_word(ticket), CommitWord::of(ring.lap(ticket), 0, 0, 0).bits);
}

inline void stamp_packet(const Ring& ring, u32 ticket) {
  Word* const words = ring.packet(ticket, ring.packet_words);
  for (u32 i = 0; i < ring.packet_words; ++i) {
    store<Scope::system>(words[i], u64{ring.packet_lap(ticket)} << 56);
  }
}

/// How far claims may reach once the host has released everything before `tail`.
inline Cursor limit_at(const Ring& ring, Cursor tail) {
  return make_cursor(ticket(tail) + ring.slots(), position(tail) + ring.capacity) & ~gate_flags;
}

/// The first ticket that is held back, even if all milestones before `from` are committed.
inline u32 window_end(Cursor from) { return (ticket(from) & (0 - milestone_tickets)) + window; }

/// Readies a partition's host words, commit words and packets, and the first values of its control.
inline void reset_partition(const Ring& ring, DeviceControl& control, Cursor origin) {
  for (u32 ago = ring.slots(); ago != 0; --ago) stamp_commit_word(ring, ticket(origin) - ago);
  for (u32 ago = ring.packet_words != 0 ? ring.packet_slots() : 0; ago != 0; --ago) {
    stamp_packet(ring, ticket(origin) - ago);
  }
  for (Word* word : {&ring.host->wanted, &control.cursor, &control.credits}) {
    store<Scope::system>(*word, origin);
  }
  for (Word* word : {&ring.host->limit, &control.gate}) {
    store<Scope::system>(*word, limit_at(ring, origin));
  }
  store<Scope::system>(control.reach, u64{window_end(origin) - 1});
}

/// The commit word of a ticket, if its producer has stored it.
inline std::optional<CommitWord> stored_commit_word(const Ring& ring, u32 ticket) {
  // Acquires the release in `commit`: the records are complete.
  const CommitWord word{load<Scope::system, Order::acquire>(ring.commit_word(ticket))};
  if (word.lap() != ring.lap(ticket)) return std::nullopt;
  return word;
}

/// A packet as it is now, which need not be whole.
template <u32 Length>
[[gnu::always_inline]] inline Packet<Length> load_packet(const Word* words) {
  // The words may come in any order. They are acquired only for a producer on the CPU backend,
  // whose stores must precede the memory's next use.
  Packet<Length> packet;
#pragma GCC unroll 16
  for (u32 i = 0; i < Packet<Length>::size; ++i) {
    packet.words[i] = load<Scope::system, Order::acquire>(words[i]);
  }
  return packet;
}

/// The commit word of a ticket, if its producer has published it. If that was done by a packet, it
/// is the word that would say the same.
inline std::optional<CommitWord> committed(const Ring& ring, u32 ticket) {
  const auto word = stored_commit_word(ring, ticket);
  if (word || ring.packet_words == 0) return word;
  u64 last = 0;
  for (u32 i = ring.packet_words; i-- != 0;) {
    last = load<Scope::system, Order::acquire>(ring.packet(ticket, ring.packet_words)[i]);
    if (tag_of(last) != ring.packet_lap(ticket)) return std::nullopt;
  }
  return CommitWord::of(ring.lap(ticket), position(last), 1, 0);
}

/// Calls `stamp` for each ticket from `from` to `to` that is in one of two laps in `lap_modulus`.
template <class Stamp>
void for_stamping_laps(u32 from, u32 to, u32 lap_bits, Stamp stamp) {
  constexpr u32 period = lap_modulus / 2;
  while (from != to) {
    const u32 lap = from >> lap_bits;
    const u32 end = from + smaller(to - from, ((lap + 1) << lap_bits) - from);
    for (; lap % period == period - 1 && from != end; ++from) stamp(from);
    from = end;
  }
}

/// Lets producers overwrite all that lies before `tail`.
///
/// A claim writes its commit word or its packet, and leaves the other with an old lap in it. So
/// that such a lap never comes round again, now and then both are stamped before they are released.
inline void release_until(const Ring& ring, Cursor tail_before, Cursor tail) {
  if (ring.packet_words != 0) {
    for_stamping_laps(ticket(tail_before), ticket(tail), ring.slot_bits,
                      [&](u32 ticket) { stamp_commit_word(ring, ticket); });
    for_stamping_laps(ticket(tail_before), ticket(tail), ring.packet_bits,
                      [&](u32 ticket) { stamp_packet(ring, ticket); });
  }
  // Acquired in `move_gate`; protects our reads of those records, commit words and packets. Other
  // threads set the flags, which an addition keeps.
  fetch_add<Scope::system, Order::release>(ring.host->limit,
                                           limit_at(ring, tail) - limit_at(ring, tail_before));
}

/// A ticket from which on no claim had been committed when this was called. All before `from` are.
inline u32 horizon(const Ring& ring, Cursor from) {
  const auto tickets_to_limit = [&] {
    return (ticket(load<Scope::system, Order::acquire>(ring.host->limit)) - ticket(from)) << 4 >> 4;
  };
  const u32 most = tickets_to_limit();
  u32 open = window_end(from) - ticket(from);
  for (u32 ahead = ~ticket(from) % milestone_tickets; ahead < open && open < most;
       ahead += milestone_tickets) {
    // A carry makes the ticket before it the milestone. And the poller may have passed both.
    const u32 milestone = ticket(from) + ahead;
    if (committed(ring, milestone) || committed(ring, milestone - 1) ||
        ahead + ring.slots() < tickets_to_limit()) {
      open += milestone_tickets;
    }
  }
  return ticket(from) + smaller(open, most);
}

/// The end of a claim that is waiting, or that a producer has lately committed.
inline Cursor wanted(const Ring& ring) { return load<Scope::system>(ring.host->wanted); }

inline bool producer_blocked(const Ring& ring) {
  return !within(wanted(ring), load<Scope::system>(ring.host->limit));
}

/// The ticket after the last one, from `from` up to `end`, whose word has its lap. `words` has one
/// in every `stride` for each of 2^`bits` tickets. If there is none, it gives `from`.
inline u32 end_of_tagged(const Word* words, u32 stride, u32 bits, u32 from, u32 end) {
  // Every drain searches thousands of words, so this takes a lap's stretch at a time.
  while (!not_after(end, from)) {
    const u32 lap = (end - 1) >> bits;
    const u32 in_lap = end - (lap << bits);
    const Word* word = words + u64{in_lap} * stride;
    const u32 stretch = smaller(in_lap, end - from);
#pragma GCC unroll 4
    for (u32 passed = 0; passed != stretch; ++passed) {
      word -= stride;
      if (tag_of(load<Scope::system, Order::acquire>(*word)) == lap % lap_modulus)
        return end - passed;
    }
    end -= stretch;
  }
  return from;
}

/// The ticket after the last claim committed at or after `from`, behind holes too, or that of
/// `from` if there is none. A packet counts as soon as its first word has come.
inline u32 end_of_committed(const Ring& ring, Cursor from) {
  const u32 limit = horizon(ring, from);
  const u32 end = end_of_tagged(&ring.commit_word(0), 1, ring.slot_bits, ticket(from), limit);
  const u32 words = ring.packet_words;
  if (words == 0) return end;
  return end_of_tagged(ring.packet(0, words), words, ring.packet_bits, end, limit);
}

/// The ticket of that last claim.
inline std::optional<u32> last_committed(const Ring& ring, Cursor from) {
  const u32 end = end_of_committed(ring, from);
  return end == ticket(from) ? std::nullopt : std::optional(end - 1);
}

/// The cursor of the first claim committed at or after `from`. Stepping over a hole to it is safe
/// only once the producers have ended.
inline std::optional<Cursor> next_committed(const Ring& ring, Cursor from) {
  const u32 end = end_of_committed(ring, from);
  for (u32 at = ticket(from); !not_after(end, at); ++at) {
    if (const auto word = committed(ring, at)) return make_cursor(at, word->start());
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
  const u32 end = end_of_committed(ring, from);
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
