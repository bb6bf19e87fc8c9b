#include "stream_anomaly/source.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>
#include <utility>

namespace anomaly {
namespace {

constexpr std::size_t piece_bytes = std::size_t{128} << 10;
constexpr int patience_milliseconds = 20;

}  // namespace

// Without O_NONBLOCK, opening a named pipe would wait for its writer, deaf to signals.
Source::Source(std::string path)
    : path_(std::move(path)),
      buffer_(piece_bytes),
      file_(path_ == "-" ? dup(STDIN_FILENO) : open(path_.c_str(), O_RDONLY | O_NONBLOCK)) {
  if (file_ < 0) fail();
}

Source::~Source() { close(file_); }

Source::Piece Source::read() {
  pollfd input{file_, POLLIN, 0};
  if (poll(&input, 1, patience_milliseconds) <= 0) return {State::idle};
  const ssize_t got = ::read(file_, buffer_.data(), buffer_.size());
  if (got > 0) return {State::data, {buffer_.data(), static_cast<std::size_t>(got)}};
  if (got == 0) return {State::ended};
  if (errno != EINTR && errno != EAGAIN) fail();
  return {State::idle};
}

std::string Source::stem() const { return std::filesystem::path(name()).stem(); }

void Source::fail() const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot read '" + name() + "'");
}

}  // namespace anomaly
