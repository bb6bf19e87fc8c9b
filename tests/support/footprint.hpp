// What this process holds, as the kernel reports it.
#pragma once

#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace footprint {

/// The sanitizers keep freed memory and make threads slow, so tests use smaller numbers under them.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool sanitized = true;
#else
inline constexpr bool sanitized = false;
#endif

inline long threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

inline long resident_bytes() {
  long size = 0;
  long resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE);
}

}  // namespace footprint
