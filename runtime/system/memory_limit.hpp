#pragma once

#include <cstddef>
#include <string>

namespace hoststream::detail {

/// The most memory that this process may ask for at once. Linux would grant more, and then kill the
/// process when it touches the pages. It is three quarters of the machine's memory, or what a
/// cgroup that the process is in has left of its limit, if that is less.
std::size_t memory_allowance(const std::string& process = "/proc/self",
                             const std::string& cgroups = "/sys/fs/cgroup");

}  // namespace hoststream::detail
