#pragma once

#include <hoststream/detail/host/streams.hpp>
#include <memory>

#include "system/interface.hpp"
#include "tap/tree.hpp"

namespace hoststream::detail::tap {

/// Runs a tap's kernels on one backend. Any thread may use it.
class Launcher : public Interface {
 public:
  /// Returns false if the launch has only been captured, so that it may run any number of times.
  virtual bool launch(const Sending& sending, Stream stream) = 0;
  /// It may change the addresses in the table.
  virtual bool launch(TreeSending& sending, Stream stream) = 0;
};

std::unique_ptr<Launcher> make_cpu_launcher();
/// Loads the kernels into the context in which a channel on this device is made.
std::unique_ptr<Launcher> make_cuda_launcher(int device);

/// Holds the place of a send in a graph that must keep its shape. It needs no tap, and launches in
/// the current context.
void launch_nothing(Stream stream);

}  // namespace hoststream::detail::tap
