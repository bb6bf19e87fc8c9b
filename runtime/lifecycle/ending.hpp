// How all things end that nobody has finished: only a cancel discards, and nothing is lost in
// silence. docs/guarantees.md has the rule.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "lifecycle/lifecycle.hpp"
#include "system/exit.hpp"
#include "system/waiting.hpp"

namespace hoststream::detail {

class Core;

/// Any thread may call any member, also several at once.
class Ending : Immovable {
 public:
  /// How long delivery may stand still outside user code, or at the end of the process even there.
  static constexpr Seconds delivery_patience = std::chrono::seconds(5);

  explicit Ending(Core& core) : core_(core) {}

  /// From now on, the end of the process winds the lifecycle down.
  void await_exit();
  /// See ExitDuty::hurry and ExitDuty::foresee.
  void precede_statics() noexcept;
  void foresee_exit() noexcept;

  /// For the end of a block. Each of these lives as long as another thread's loop over the records,
  /// which is served as a subscriber is.
  using Loops = std::vector<std::weak_ptr<void>>;
  void serve(Loops loops);
  /// For a block that waits for the wind-down. Such a loop may be waiting for that very block. So
  /// once it has stood still for `limit`, this says so, and the wind-down goes on alone.
  bool releases_block(TimeLimit& limit);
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
  /// Says on stderr what has been lost, and any failure that no call has thrown or is about to.
  void tell_of_losses() noexcept;
  /// True if the ending will cancel, since somebody has pulled records and not all of them.
  [[nodiscard]] bool discards() const;
  /// True while a callback or a loop holds delivery up. Only the end of the process limits that.
  [[nodiscard]] bool awaits_consumer() const;
  /// A `receive` has found the end, which it must not take for that of the records.
  void note_receive_at_end();
  /// A push was under way at the end. Returns true, and says so, if a wind-down had set that end.
  bool excuses_unfinished_push();
  /// Says on stderr what is lost, unless something has been said already.
  void tell(const std::string& loss);

 private:
  /// Closes the feeds or, if there are none, requests a stop.
  void ask_to_leave();
  /// Says so if a kernel has seen a stop that only `ask_to_leave` has requested.
  void tell_of_stop();
  /// Says so if somebody has asked for more records than the ending's own cancel has left.
  void tell_of_receive();
  [[nodiscard]] bool has_loop() const;
  [[nodiscard]] bool awaits_loop() const;
  void cancel_if_pulled();
  [[nodiscard]] u64 awaited_input() const;
  bool stands_unwanted();
  void await_kernels();
  void start_closing();
  void await_delivery();

  Core& core_;
  std::optional<ExitDuty> at_exit_;
  std::atomic<bool> has_begun_{false};
  std::atomic<bool> insists_{false};
  std::atomic<bool> goes_on_insisting_{false};  // With nobody left to throw to.
  std::atomic<bool> stop_is_ours_{false};
  std::atomic<bool> close_is_ours_{false};
  std::atomic<bool> cancel_is_ours_{false};
  std::atomic<bool> received_at_end_{false};
  std::atomic<bool> told_{false};
  std::atomic<bool> has_waited_{false};
  std::atomic<bool> serves_loops_{false};
  mutable std::mutex loops_mutex_;
  Loops loops_;
};

}  // namespace hoststream::detail
