// The owner of a Slicer: it guards against use after a move or a fork.
#include <hoststream/detail/host/raw_resident.hpp>
#include <utility>

#include "resident/slicer.hpp"

namespace hoststream::detail {

RawResident::RawResident(RawChannel& channel, Launch launch, Seconds slice)
    : slicer_(Slicer::start(channel.core(), std::move(launch), slice)) {}

RawResident& RawResident::operator=(RawResident&& other) noexcept {
  if (this != &other) {
    shut_down();
    slicer_ = std::move(other.slicer_);
  }
  return *this;
}

RawResident::~RawResident() { shut_down(); }

void RawResident::shut_down() noexcept {
  slicer_ && !slicer_->core().in_forked_child() ? slicer_->wind_down() : forget(slicer_);
}

}  // namespace hoststream::detail
