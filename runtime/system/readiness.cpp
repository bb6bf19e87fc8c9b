#include "system/readiness.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <hoststream/error.hpp>
#include <system_error>

#include "system/text.hpp"

namespace hoststream::detail {

Readiness::~Readiness() {
  if (is_open()) close(fd_);
}

int Readiness::open() {
  if (is_open()) return fd_;
  // As a semaphore it counts its reasons to be readable, so `set` cannot undo `latch`.
  const int fd = eventfd(0, EFD_SEMAPHORE | EFD_NONBLOCK | EFD_CLOEXEC);
  if (fd < 0) {
    throw Error(message("cannot open a descriptor for fd(): ",
                        std::generic_category().message(errno), ". Raise `ulimit -n`."));
  }
  fd_ = fd;  // Either `latch` sees this, or we see `latched_`.
  if (latched_) eventfd_write(fd, 1);
  return fd;
}

void Readiness::set(bool readable) noexcept {
  if (!is_open() || readable == set_) return;
  set_ = readable;
  eventfd_t taken = 0;
  readable ? eventfd_write(fd_, 1) : eventfd_read(fd_, &taken);
}

void Readiness::latch() noexcept {
  latched_ = true;
  if (!is_open()) return;
  const int saved = errno;
  eventfd_write(fd_, 1);  // Every time, since an earlier caller may not have got this far.
  errno = saved;
}

}  // namespace hoststream::detail
