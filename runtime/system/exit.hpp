// The end of the process. Neither `exit` nor an uncaught exception destroys local variables.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "system/interface.hpp"

namespace hoststream::detail {

/// True once `exit` or `std::terminate` is under way.
bool process_is_ending() noexcept;

/// Does now what `exit` would, for a language that ends before the process does.
void do_exit_duties() noexcept;

/// Writes a line to stderr, where nobody can be thrown at. That never holds up the end of the
/// process.
void say(const std::string& text);

/// Work that the end of this process does, unless the duty is gone by then. A forked child has none
/// of its parent's duties.
class ExitDuty : Immovable {
 public:
  /// Every duty has one pass before any has the next.
  enum Pass : std::uint8_t { stop, deliver, flush };

  /// `exit` does the work where it would destroy a static object that is made now. The work may run
  /// more than once, and while the duty is being destroyed.
  explicit ExitDuty(std::function<void(Pass)> work);
  ~ExitDuty();

  /// Has `exit` do this duty, and all later ones, before it destroys any static object that exists
  /// by now.
  void hurry() noexcept;
  /// Makes `process_is_ending` true before `exit` destroys any such object.
  void foresee() noexcept;

 private:
  std::uintptr_t number_;
};

}  // namespace hoststream::detail
