#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <string>

/// Keeps what the process writes to stderr, for as long as it lives.
class CapturedStderr {
 public:
  CapturedStderr() { dup2(file_, STDERR_FILENO); }
  CapturedStderr(const CapturedStderr&) = delete;
  CapturedStderr& operator=(const CapturedStderr&) = delete;
  ~CapturedStderr() {
    dup2(before_, STDERR_FILENO);
    close(before_);
    close(file_);
  }

  [[nodiscard]] std::string text() const {
    std::string text(1 << 16, '\0');
    text.resize(std::max<ssize_t>(0, pread(file_, text.data(), text.size(), 0)));
    return text;
  }

 private:
  int before_ = dup(STDERR_FILENO);
  int file_ = memfd_create("stderr", 0);
};
