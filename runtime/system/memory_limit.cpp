#include "system/memory_limit.hpp"

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

namespace hoststream::detail {

std::size_t memory_allowance(const std::string& process, const std::string& cgroups) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t allowance = sysconf(_SC_PHYS_PAGES) * page / 4 * 3;
  std::size_t mapped = 0;
  std::size_t resident = 0;
  std::size_t from_files = 0;  // Linux takes these pages back before it kills.
  std::ifstream(process + "/statm") >> mapped >> resident >> from_files;
  const std::size_t used = (resident - std::min(resident, from_files)) * page;

  // A line is "id:controllers:path". The one for version 2 of cgroups names no controller.
  std::ifstream lines(process + "/cgroup");
  for (std::string id, controllers, path;
       getline(lines, id, ':') && getline(lines, controllers, ':') && getline(lines, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    const char* file = controllers.empty() ? "memory.max" : "memory.limit_in_bytes";
    const auto root = std::filesystem::path(cgroups) / controllers;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (std::size_t limit = 0; std::ifstream(root / group / file) >> limit) {
        allowance = std::min(allowance, limit - std::min(limit, used));
      }
      if (group.empty()) break;
    }
  }
  return allowance;
}

}  // namespace hoststream::detail
