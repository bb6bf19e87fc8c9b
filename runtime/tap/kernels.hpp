#pragma once

namespace hoststream::detail::tap {

inline constexpr unsigned block_threads = 512;

/// These two give a kernel, as cudaLaunchKernel takes it. Its argument is a Sending.
const void* small_buffer_kernel();
const void* large_buffer_kernel();

}  // namespace hoststream::detail::tap
