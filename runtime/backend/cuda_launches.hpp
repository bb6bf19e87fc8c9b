// The user's launches: noticing one that has failed, and running them again as a graph.
#pragma once

#include "backend/cuda_calls.hpp"
#include "backend/device.hpp"

namespace hoststream::detail {

/// True for the errors that CUDA documents for its launch calls, in the runtime and in the driver.
/// Others, such as a cudaMalloc's that the program has handled, must not fail a channel.
bool comes_from_a_launch(cudaError_t status);

/// Throws if a launch by the calling thread has failed and nobody has looked.
void check_last_launch();

/// Captures what `launch` puts on a new stream, which is in the caller's green context if it has
/// one.
std::unique_ptr<Replay> record_graph(const CudaContext& home, Anchor& anchor, const Launch& launch);

}  // namespace hoststream::detail
