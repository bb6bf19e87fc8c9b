#pragma once

#include <poll.h>

/// Whether an event loop would be woken for `fd`, now or within 10 s.
inline bool readable(int fd, int milliseconds = 0) {
  pollfd wanted{fd, POLLIN, 0};
  return poll(&wanted, 1, milliseconds) == 1 && wanted.revents == POLLIN;
}
inline bool becomes_readable(int fd) { return readable(fd, 10'000); }
