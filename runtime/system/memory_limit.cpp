#include "system/memory_limit.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>

namespace hoststream::detail {
namespace {

std::size_t left_in(const std::filesystem::path& group, int version) {
  std::size_t limit = 0;
  std::size_t used = 0;
  if (!(std::ifstream(group / (version == 2 ? "memory.max" : "memory.limit_in_bytes")) >> limit))
    return SIZE_MAX;
  std::ifstream(group / (version == 2 ? "memory.current" : "memory.usage_in_bytes")) >> used;
  // Linux takes the pages of files back before it kills. Shared memory is not among these.
  const std::string prefix = version == 2 ? "" : "total_";
  std::ifstream counts(group / "memory.stat");
  std::string name;
  for (std::size_t bytes = 0; counts >> name >> bytes;) {
    if (name == prefix + "active_file" || name == prefix + "inactive_file")
      used -= std::min(used, bytes);
  }
  return limit - std::min(limit, used);
}

}  // namespace

std::size_t memory_allowance(const std::string& process, const std::string& cgroups) {
  const auto page = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  std::size_t allowance = sysconf(_SC_PHYS_PAGES) * page / 4 * 3;

  // A line is "id:controllers:path". The one for version 2 of cgroups names no controller.
  std::ifstream lines(process + "/cgroup");
  for (std::string id, controllers, path;
       getline(lines, id, ':') && getline(lines, controllers, ':') && getline(lines, path);) {
    if (!controllers.empty() && controllers != "memory") continue;
    const auto root = std::filesystem::path(cgroups) / controllers;
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      allowance = std::min(allowance, left_in(root / group, controllers.empty() ? 2 : 1));
      if (group.empty()) break;
    }
  }
  return allowance;
}

}  // namespace hoststream::detail
