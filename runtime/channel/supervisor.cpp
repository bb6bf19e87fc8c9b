#include "channel/supervisor.hpp"

#include <algorithm>
#include <hoststream/error.hpp>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail {
namespace {

constexpr Seconds while_open = std::chrono::milliseconds(20);
constexpr Seconds once_closed = std::chrono::milliseconds(1);

}  // namespace

Supervisor::Markers Supervisor::mark(const Streams& streams) {
  Markers markers;
  try {
    for (const Stream stream : streams) markers.push_back(state_.device.mark(stream));
  } catch (const Error&) {
    state_.fault(std::current_exception());
  }
  return markers;
}

bool Supervisor::reached(Markers& markers) {
  try {
    while (!markers.empty() && markers.back()->reached()) markers.pop_back();
  } catch (const Error&) {
    state_.fault(std::current_exception());
    markers.clear();
  }
  if (!markers.empty()) return false;
  hear_complaint();
  return true;
}

void Supervisor::close(const Streams& streams) {
  const std::scoped_lock lock(close_mutex_);
  if (closed_streams_) {
    for (const Stream stream : streams) {
      if (std::ranges::find(*closed_streams_, stream) != closed_streams_->end()) continue;
      throw std::logic_error(message("the channel was closed without this stream, so it may have ",
                                     "ended already. Pass every stream to the first close."));
    }
    return;
  }
  try {
    state_.device.check_launches();
  } catch (const Error&) {
    state_.fail(std::current_exception());  // What other launches push is still delivered.
  }
  last_work_ = mark(streams);
  closed_streams_ = streams;
  closed_ = true;
  state_.announce();
}

void Supervisor::look() {
  const std::unique_lock lock(markers_mutex_, std::try_to_lock);
  if (!lock || state_.producers_done) return;
  const bool closed = closed_;
  try {
    state_.device.check_health();
  } catch (const Error&) {
    state_.fault(std::current_exception());
  }
  hear_complaint();
  if (closed && reached(last_work_)) state_.end_production();
}

void Supervisor::run() {
  while (true) {
    const std::uint32_t seen = state_.changes.rings();
    if (state_.abandoned) return;
    look();
    if (state_.producers_done) return;
    state_.changes.sleep(seen, closed_ ? once_closed : while_open);
  }
}

void Supervisor::hear_complaint() {
  const u64 complaint = load<Scope::system>(state_.storage->host_ring().host->complaint);
  if (complaint == 0) return;
  state_.fail(std::make_exception_ptr(std::logic_error(message(
      "a writer for records of ", static_cast<u32>(complaint), " bytes (layout version ",
      complaint >> 32, ") was made from the handle of a channel with records of ",
      state_.storage->shape().record_bytes, " bytes (layout version ", layout_version, ")"))));
  if (!state_.cancelled) state_.cancel();
}

}  // namespace hoststream::detail
