// The compiled, untyped part of a Resident.
#pragma once

#include <hoststream/detail/host/raw_channel.hpp>
#include <memory>

namespace hoststream::detail {

class Slicer;

/// Resident documents what this does.
class RawResident {
 public:
  RawResident(RawChannel& channel, Launch launch, Seconds slice);
  RawResident(RawResident&& other) noexcept = default;
  RawResident& operator=(RawResident&& other) noexcept;
  ~RawResident();

 private:
  void shut_down() noexcept;

  std::shared_ptr<Slicer> slicer_;
};

}  // namespace hoststream::detail
