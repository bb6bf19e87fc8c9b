#pragma once

#include <array>
#include <hoststream/detail/device/atomics.hpp>
#include <hoststream/detail/wire/layout.hpp>
#include <mutex>
#include <vector>

#include "system/waiting.hpp"

namespace hoststream::detail {

/// A word, and the value that it had.
struct WatchedWord {
  static WatchedWord as_now(const Word& word) { return {&word, load<Scope::system>(word)}; }
  [[nodiscard]] bool changed() const { return load<Scope::system>(*word) != value; }

  const Word* word;
  u64 value;
};
/// What one thread waits for: a change in any of these words.
using Awaited = std::array<WatchedWord, 3>;

/// Lets any number of threads sleep until a GPU changes a word of theirs, for the cost of one.
///
/// A GPU cannot wake a thread, so somebody has to look. One of the sleepers looks for all, and
/// hands that job to another when it leaves. A lone sleeper thus needs no second thread to wake it.
class Scanner : Immovable {
 public:
  /// A thread's place in the scanner. Making it is all that allocates.
  class Seat : Immovable {
   public:
    Seat(Scanner& scanner, Doorbell& bell);
    ~Seat();

    /// Sleeps until one of the words has changed, or the bell has rung since `seen` was read.
    void park(std::uint32_t seen, const Awaited& words) noexcept;

   private:
    friend class Scanner;
    Scanner& scanner_;
    Doorbell& bell_;
    std::size_t index_;
    std::uint32_t seen_ = 0;
  };

 private:
  /// These lie side by side, so that a scan's loads need not wait for each other.
  struct Watch {
    Seat* seat;
    bool parked = false;
    Awaited words{};
  };

  /// Wakes those whose word has changed, and returns the time until the next scan.
  Seconds scan();
  void hand_over();

  std::mutex mutex_;  // Guards the seats' members too.
  std::vector<Watch> watches_;
  Seat* scanning_ = nullptr;
};

}  // namespace hoststream::detail
