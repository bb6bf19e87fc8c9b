#pragma once

namespace hoststream::detail::tap {

inline constexpr unsigned block_threads = 512;

/// These two give a kernel, as cudaLaunchKernel takes it. Its argument is a Sending.
const void* small_buffer_kernel();
const void* large_buffer_kernel();
/// It has no argument, and does nothing.
const void* empty_kernel();

inline constexpr unsigned tree_threads = 256;
/// While some of these wait at the board, the others keep the memory busy.
inline constexpr unsigned tree_blocks_per_multiprocessor = 3;

/// The kernel whose argument is the start of a TreeSending with that much table. It is null for a
/// long table if the Toolkit is older than 12.1.
const void* tree_kernel(unsigned table_quads);

}  // namespace hoststream::detail::tap
