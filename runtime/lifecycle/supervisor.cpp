#include "lifecycle/supervisor.hpp"

#include <algorithm>
#include <hoststream/detail/device/atomics.hpp>
#include <stdexcept>

#include "system/process.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

constexpr Seconds once_closed = std::chrono::milliseconds(1);

std::string kind_text(Kind kind) {
  if (kind == 0) return "a channel of messages";
  return ((kind & feed_kind) != 0 ? "a feed" : "a channel") + std::string(" with records of ") +
         std::to_string(kind & ~feed_kind) + " bytes";
}

const char* explanation(Misuse misuse) {
  if (misuse == Misuse::stage_not_shared) {
    return "a BufferedWriter for several threads was given a Stage outside its block's shared "
           "memory, so its pushes were refused. Declare the Stage __shared__.";
  }
  if (misuse == Misuse::triton_cluster) {
    return "a Triton kernel was launched with num_ctas above 1. Each of a program's blocks would "
           "push the same records, so its pushes were refused. Use num_ctas=1.";
  }
  if (misuse == Misuse::not_a_log) {
    return "a Logger was made from the handle of a channel that is not a log";
  }
  return "a group called read, or pushed a message, after some of its threads had returned from "
         "the kernel. Their share of the copy would be missing, so the call was refused. Keep all "
         "threads until the group's last call, or pass a smaller group.";
}

}  // namespace

Supervisor::Markers Supervisor::mark(const Streams& streams) {
  Markers markers;
  lifecycle_.guard([&] {
    for (const Stream stream : streams) markers[name_of(stream)] = device_.mark(stream);
  });
  return markers;
}

bool Supervisor::reached(Markers& markers) {
  const bool healthy = lifecycle_.guard(
      [&] { std::erase_if(markers, [](const auto& entry) { return entry.second->reached(); }); });
  if (healthy && !markers.empty()) return false;
  check_reports();
  return true;
}

void Supervisor::remember(Markers markers) noexcept {
  if (markers.empty()) return;
  const std::scoped_lock lock(step_mutex_);
  markers.merge(remembered_);
  reached(remembered_ = std::move(markers));
}

void Supervisor::close(const Streams& streams, bool may_cover_all) {
  const std::scoped_lock lock(close_mutex_);
  if (closed_unasked_ || covers_all_ || cut_off_) return;
  std::set<StreamName> names;
  for (const Stream stream : streams) names.insert(name_of(stream));
  if (closed_streams_) {
    if (std::ranges::includes(*closed_streams_, names)) return;
    throw std::logic_error(
        message("the channel was closed without this stream, so it may have ended already. Pass "
                "every stream to the first close. Each thread has a cudaStreamPerThread of its "
                "own, which only that thread can name."));
  }
  try {
    device_.check_launches();
  } catch (const Error&) {
    lifecycle_.fail(std::current_exception());  // What other launches push is still delivered.
  }
  last_work_ = mark(streams);
  if (streams.empty() && may_cover_all && device_.is_gpu() &&
      lifecycle_.slicing() == Slicing::none) {
    lifecycle_.guard([&] { last_work_.emplace(StreamName{}, device_.mark_all()); });
    covers_all_ = true;
  }
  closed_streams_ = std::move(names);
  since_close_.restart();
  lifecycle_.close();
}

bool Supervisor::close_unasked() {
  const std::scoped_lock lock(close_mutex_);
  if (lifecycle_.reached(Phase::closed)) return true;
  bool covered = true;
  try {
    if (device_.is_gpu()) remember(mark({resolved<false>(nullptr)}));
  } catch (const std::logic_error&) {
    covered = false;
  }
  const std::scoped_lock stepping(step_mutex_);
  last_work_ = std::move(remembered_);
  closed_unasked_ = true;
  since_close_.restart();
  lifecycle_.close();
  return covered;
}

Supervisor::Markers Supervisor::awaited() {
  const std::scoped_lock lock(step_mutex_);
  return lifecycle_.reached(Phase::closed) && !lifecycle_.kernels_gone() ? last_work_ : Markers{};
}

void Supervisor::cut_off() {
  if (lifecycle_.kernels_gone()) return;
  cut_off_ = true;
  lifecycle_.end_production();
}

Supervisor::StreamName Supervisor::name_of(Stream stream) {
  const bool per_thread = reinterpret_cast<std::uintptr_t>(stream) == per_thread_stream;
  return {stream, per_thread ? this_thread_number() : 0};
}

void Supervisor::admit_resident(Seconds slice) {
  const std::scoped_lock lock(close_mutex_);
  if (lifecycle_.slicing() != Slicing::none) {
    throw std::logic_error(message("a channel can have only one Resident. Its launch function ",
                                   "may launch several kernels."));
  }
  if (lifecycle_.reached(Phase::closed) && lifecycle_.is_exact()) {
    throw std::logic_error(message("a Resident must be made before its channel is closed"));
  }
  lifecycle_.begin_slices(slice);
}

void Supervisor::dismiss_resident() {
  const std::scoped_lock lock(close_mutex_);
  if (!closed_streams_ && !closed_unasked_) {
    closed_unasked_ = true;
    since_close_.restart();
    lifecycle_.close();
  }
  lifecycle_.end_slices();
}

void Supervisor::probe() {
  const Counted probing(probes_);  // Either `probes_have_stopped` sees this, or we see its flag.
  if (!ending_ && !lifecycle_.kernels_gone()) lifecycle_.guard([&] { device_.probe(); });
}

/// After the end, the application may reset the device, so no probe should be under way by then.
bool Supervisor::probes_have_stopped() {
  if (!ending_.exchange(true)) since_ending_.restart();
  return probes_ == 0 || since_ending_.elapsed() >= Lifecycle::audit_patience;
}

Seconds Supervisor::step(Seconds fair_delay) {
  const std::unique_lock lock(step_mutex_, std::try_to_lock);
  if (!lock) return once_closed;
  const bool closed = lifecycle_.reached(Phase::closed);
  // A fault passes that phase without a `close`, so this is asked afterwards.
  if (lifecycle_.kernels_gone()) return forever;
  lifecycle_.guard([&] { device_.check_health(); });
  check_reports();
  if (!closed || lifecycle_.has_launches_to_come()) return std::max(while_open, fair_delay);
  if (reached(last_work_) && !lifecycle_.kernels_gone() && probes_have_stopped()) {
    lifecycle_.end_production();
  }
  // Among many channels, one whose kernel has already run for long can wait a little for its end.
  return std::max(once_closed, std::min(since_close_.elapsed() / 8, fair_delay));
}

void Supervisor::check_reports() {
  const HostStatus& status = *lifecycle_.signals().status;
  const auto abort = [&](const auto&... text) {
    lifecycle_.abort(std::make_exception_ptr(std::logic_error(message(text...))));
  };
  Mismatch mismatch{0};
  lifecycle_.for_each_port([&](const std::shared_ptr<Port>& port) {
    if (mismatch.bits == 0) mismatch.bits = load<Scope::system>(port->signals().status->mismatch);
  });
  if (mismatch.bits != 0) {
    abort("the handle of ", kind_text(mismatch.found()), " (layout version ", layout_version,
          ") was taken for that of ", kind_text(mismatch.wanted()), " (layout version ",
          mismatch.version(), ")");
  }
  if (const auto misuse = static_cast<Misuse>(load<Scope::system>(status.misuse));
      misuse != Misuse::none) {
    abort(explanation(misuse));
  }
  lifecycle_.owner().check_reports();
}

}  // namespace hoststream::detail
