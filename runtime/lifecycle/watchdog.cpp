#include "lifecycle/watchdog.hpp"

#include <algorithm>

#include "system/text.hpp"

namespace hoststream::detail {

std::optional<Stall> Watchdog::step(Seconds passed, bool awaits_all_work) {
  std::erase_if(watches_, [](const auto& entry) { return entry.first.expired(); });
  std::optional<Stall> stall;
  Overview overview;
  lifecycle_.for_each_port([&](const std::shared_ptr<Port>& port) {
    std::vector<Watch>& watches = watches_[port];
    watches.resize(port->partitions());
    for (u32 p = 0; p < watches.size(); ++p) {
      watches[p].note(port->sample(p, watches[p].last, overview), passed);
      if (watches[p].last.cause) awaits_all_work = false;
    }
    if (!stall) stall = find_stall(*port, watches);
  });
  device_.note(awaits_all_work ? Sample{StallCause::other_work, {overview.results}} : Sample{},
               passed);
  if (device_.stuck_for < timeout_ || std::exchange(device_.reported, true)) return stall;
  return Stall{StallCause::other_work, 0, device_.stuck_for,
               message("close or finish named no stream, so it waits for all the work on the "
                       "device, and no record has come for ",
                       time_text(device_.stuck_for),
                       ". If some other kernel never ends, name the stream of those that push, as "
                       "in finish(stream)."),
               nullptr};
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
