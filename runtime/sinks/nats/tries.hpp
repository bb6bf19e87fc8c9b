#pragma once

#include <algorithm>
#include <cstdint>

#include "sinks/nats/answer.hpp"

namespace hoststream::detail::nats {

/// What became of the tries of one message, and so whether it may take another id.
///
/// The leader of a replicated stream on server 2.10 or 2.11 notes an id before it looks for room,
/// and keeps the note when it finds none. Every retry under that id is then told to wait, so the
/// message needs a new one. But the id is all that prevents doubles, so it may change only when no
/// try under the old one can still be stored.
class Tries {
 public:
  /// How often the id has changed.
  [[nodiscard]] std::uint32_t revision() const { return revision_; }
  /// Whether the last try has yet to be answered.
  [[nodiscard]] bool open() const { return state_ == State::open; }
  [[nodiscard]] bool stored() const { return state_ == State::stored; }
  /// Whether a full stream has refused this id, and no other try of it is unaccounted for.
  [[nodiscard]] bool id_spent() const { return refused_ && doubt_ == Doubt::none; }

  /// Starts a try. With `renew_id`, a spent id is replaced first.
  void begin(bool renew_id) {
    if (renew_id && id_spent()) {
      ++revision_;
      refused_ = false;
    }
    state_ = State::open;
  }

  void end(Verdict verdict) {
    state_ = verdict == Verdict::stored ? State::stored : State::waiting;
    if (verdict == Verdict::unclear) doubt_ = std::max(doubt_, Doubt::unanswered);
    if (verdict != Verdict::full) return;
    refused_ = true;
    // A stream checks the id first, so it has neither stored nor queued a try that reached it.
    if (doubt_ == Doubt::unanswered) doubt_ = Doubt::none;
  }

  /// The connection has ended. If its server had gone silent, an open try may still lie unread.
  void abandon(bool server_silent) {
    if (!open()) return;
    state_ = State::waiting;
    doubt_ = std::max(doubt_, server_silent ? Doubt::unread : Doubt::unanswered);
  }

 private:
  enum class State : std::uint8_t { waiting, open, stored };
  /// The worst among the earlier tries. An unread one may reach the stream at any later time.
  enum class Doubt : std::uint8_t { none, unanswered, unread };

  State state_ = State::waiting;
  Doubt doubt_ = Doubt::none;
  bool refused_ = false;
  std::uint32_t revision_ = 0;
};

}  // namespace hoststream::detail::nats
