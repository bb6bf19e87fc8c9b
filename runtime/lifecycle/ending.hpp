// How all things end that nobody has finished: only a cancel discards, and nothing is lost in
// silence. docs/guarantees.md has the rule.
#pragma once

#include <optional>

#include "lifecycle/lifecycle.hpp"
#include "system/exit.hpp"

namespace hoststream::detail {

class Core;

/// Any thread may call any member, also several at once.
class Ending : Immovable {
 public:
  explicit Ending(Core& core) : core_(core) {}

  /// From now on, the end of the process winds the lifecycle down.
  void await_exit();
  /// See ExitDuty::hurry and ExitDuty::foresee.
  void precede_statics() noexcept;
  void foresee_exit() noexcept;

  /// For the normal end of a block, on its thread. The wind-down that follows waits as `finish`
  /// does, and leaves a failure to whoever called this.
  void insist();
  void relent() { insists_ = false; }
  [[nodiscard]] bool insists() const { return insists_; }
  /// Asks the kernels to leave, waits for them for a limited time, and delivers what is published.
  /// Whatever is lost, and any failure that nobody has heard of, goes to stderr.
  void wind_down() noexcept;
  [[nodiscard]] bool has_begun() const { return has_begun_; }
  /// How long a wind-down waits for kernels that send nothing.
  [[nodiscard]] Seconds patience() const;
  /// Does what `wind_down` does for a Resident's launches alone. If they go on, the lifecycle
  /// fails.
  void wind_down_slices() noexcept;
  /// Waits, for a limited time, until the counts have the pushes that came after the end.
  void count_late_pushes() noexcept;
  /// Says so on stderr if there are any, or a failure that no call has thrown or is about to.
  void tell_of_late_pushes_and_failure() noexcept;
  /// True if the ending will cancel, since somebody has pulled records and not all of them.
  [[nodiscard]] bool discards() const;
  /// A push was under way at the end. Returns true, and says so, if a wind-down had set that end.
  bool excuses_unfinished_push();
  /// Says on stderr what is lost, unless something has been said already.
  void tell(const std::string& loss);

 private:
  /// Closes the feeds or, if there are none, requests a stop.
  void ask_to_leave();
  /// Says so if a kernel has seen a stop that only `ask_to_leave` has requested.
  void tell_of_stop();
  [[nodiscard]] u64 awaited_input() const;
  bool stands_unwanted();
  void await_kernels();
  void start_closing();
  void await_delivery();

  Core& core_;
  std::optional<ExitDuty> at_exit_;
  std::atomic<bool> has_begun_{false};
  std::atomic<bool> insists_{false};
  std::atomic<bool> stop_is_ours_{false};
  std::atomic<bool> close_is_ours_{false};
  std::atomic<bool> told_{false};
  std::atomic<bool> has_waited_{false};
};

}  // namespace hoststream::detail
