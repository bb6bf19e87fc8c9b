#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "lifecycle/lifecycle.hpp"

namespace hoststream::detail {

/// Finds pending work that does not move. It makes no CUDA call and runs no user code, so that
/// nothing that stalls a channel can stall the report. One thread at a time uses it.
class Watchdog {
 public:
  Watchdog(Lifecycle& lifecycle, Seconds timeout) : lifecycle_(lifecycle), timeout_(timeout) {}

  /// Samples every partition, `passed` after the last step. It returns each stall once, and only
  /// one of those that a port has from the same cause. Their `cancel` is not set. If the lifecycle
  /// `awaits_all_work` on the device, a lack of any progress is a stall too.
  std::optional<Stall> step(Seconds passed, bool awaits_all_work = false);
  /// The time between steps: see Monitor::Job.
  [[nodiscard]] Seconds interval(Seconds fair_delay = {}) const;

 private:
  struct Watch {
    Sample last;
    Seconds stuck_for{0};
    bool reported = false;

    void note(const Sample& now, Seconds passed) {
      *this = now.cause && now == last ? Watch{now, stuck_for + passed, reported} : Watch{now};
    }
  };
  using Watches = std::map<std::weak_ptr<Port>, std::vector<Watch>, std::owner_less<>>;

  std::optional<Stall> find_stall(const Port& port, std::vector<Watch>& watches) const;

  Lifecycle& lifecycle_;
  Seconds timeout_;
  Watches watches_;
  Watch device_;
};

}  // namespace hoststream::detail
