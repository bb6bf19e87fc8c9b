#include "common/input.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

#include "common/process.hpp"

namespace app {

// Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to signals.
Input::Input(std::string path)
    : path_(std::move(path)),
      file_(path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_NONBLOCK)) {
  if (file_ < 0) fail();
}

Input::~Input() { close(file_); }

void Input::check(const std::string& path) {
  int problem = 0;
  if (path == "-" ? fcntl(STDIN_FILENO, F_GETFD) < 0 : access(path.c_str(), R_OK) != 0) {
    problem = errno;
  } else if (path != "-" && std::filesystem::is_directory(path)) {
    problem = EISDIR;
  }
  if (problem == 0) return;
  throw UsageError("cannot read '" + path + "': " + std::generic_category().message(problem));
}

std::size_t Input::read(std::span<char> into) {
  constexpr int patience_milliseconds = 20;
  pollfd input{file_, POLLIN, 0};
  if (poll(&input, 1, patience_milliseconds) <= 0) return 0;
  const ssize_t got = ::read(file_, into.data(), into.size());
  if (got < 0 && errno != EINTR && errno != EAGAIN) fail();
  ended_ = got == 0;
  return got > 0 ? got : 0;
}

void Input::fail() const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot read '" + name() + "'");
}

}  // namespace app
