#include "memory/blocks.hpp"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <hoststream/error.hpp>
#include <system_error>

#include "system/memory_limit.hpp"
#include "system/text.hpp"

namespace hoststream::detail {
namespace {

constexpr std::size_t huge_page = std::size_t{2} << 20;

void* map_pages(std::size_t bytes, std::size_t wanted) {
  const auto refuse = [&](const std::string& why) {
    return Error(message("cannot pin ", size_text(wanted), " of host memory: ", why,
                         ". Lower capacity_bytes, partitions or slots, or call trim_cache()."));
  };
  if (const std::size_t most = memory_allowance(); bytes > most) {
    throw refuse("this machine's memory, or the limit of this process's cgroup, leaves " +
                 size_text(most));
  }
  void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw refuse(std::generic_category().message(errno));
  return pages;
}

/// Best effort: containers often forbid it, and the memory works anywhere.
void prefer_node(void* pages, std::size_t bytes, int node) {
  if (node >= 64) return;
  const std::uint64_t mask = std::uint64_t{1} << node;
  syscall(SYS_mbind, pages, bytes, MPOL_PREFERRED, &mask, 65, 0);
}

}  // namespace

PinnedBlock::PinnedBlock(Device& device, std::size_t bytes) : device_(device) {
  const std::size_t page = bytes >= huge_page ? huge_page : sysconf(_SC_PAGESIZE);
  const std::size_t used = round_up(bytes, page);
  mapping_bytes_ = used + page;
  mapping_ = map_pages(mapping_bytes_, bytes);
  const auto address = reinterpret_cast<std::uintptr_t>(mapping_);
  host_ = static_cast<Byte*>(mapping_) + (round_up(address, page) - address);

  madvise(host_, used, MADV_HUGEPAGE);
  // After a fork, copy-on-write could leave the GPU writing to pages that only the child has.
  madvise(host_, used, MADV_DONTFORK);
  if (const auto node = device.numa_node()) prefer_node(host_, used, *node);
  try {
    mapped_ = static_cast<Byte*>(device.pin(host_, used));
  } catch (...) {
    munmap(mapping_, mapping_bytes_);
    throw;
  }
}

PinnedBlock::~PinnedBlock() {
  device_.unpin(host_);
  munmap(mapping_, mapping_bytes_);
}

}  // namespace hoststream::detail
