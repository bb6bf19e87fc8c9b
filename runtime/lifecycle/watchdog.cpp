#include "lifecycle/watchdog.hpp"

#include <algorithm>

#include "system/text.hpp"

namespace hoststream::detail {

std::optional<Stall> Watchdog::step(Seconds passed) {
  std::erase_if(watches_, [](const auto& entry) { return entry.first.expired(); });
  std::optional<Stall> stall;
  Overview overview;
  lifecycle_.for_each_port([&](const std::shared_ptr<Port>& port) {
    std::vector<Watch>& watches = watches_[port];
    watches.resize(port->partitions());
    for (u32 p = 0; p < watches.size(); ++p) {
      Watch& watch = watches[p];
      const Sample now = port->sample(p, watch.last, overview);
      const bool stuck = now.cause && now == watch.last;
      watch = stuck ? Watch{now, watch.stuck_for + passed, watch.reported} : Watch{now};
    }
    if (!stall) stall = find_stall(*port, watches);
  });
  return stall;
}

std::optional<Stall> Watchdog::find_stall(const Port& port, std::vector<Watch>& watches) const {
  for (u32 p = 0; p < watches.size(); ++p) {
    Watch& watch = watches[p];
    const auto cause = watch.last.cause;
    if (!cause || watch.reported || watch.stuck_for < timeout_) continue;
    const bool known = std::ranges::any_of(
        watches, [&](const Watch& other) { return other.reported && other.last.cause == cause; });
    watch.reported = true;
    if (known) continue;
    return Stall{*cause, static_cast<int>(p), watch.stuck_for,
                 message(port.partition_name(), " ", p, " has made no progress for ",
                         time_text(watch.stuck_for), ": ", port.explain(*cause)),
                 nullptr};
  }
  return std::nullopt;
}

Seconds Watchdog::interval(Seconds fair_delay) const {
  return std::min(timeout_ / 8, std::max<Seconds>(fair_delay, std::chrono::milliseconds(50)));
}

}  // namespace hoststream::detail
