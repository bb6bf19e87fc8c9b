// Where the library's tests reach into a tap.
#pragma once

#include <hoststream/detail/host/raw_tap.hpp>

#include "tap/launcher.hpp"

namespace hoststream::detail::tap {

/// Is called in the place of each copy of a large buffer, and must call its argument once. So it
/// can hold the copies up, as another thread's cudaFree does.
using AroundCopy = std::function<void(const std::function<void()>& copy)>;

struct Seams {
  Origin origin{};
  AroundCopy around_copy{};
  std::shared_ptr<Launcher> launcher{};  ///< By default, that of the backend.
};

RawChannel open_with(const TapOptions& options, Seams seams);

}  // namespace hoststream::detail::tap
