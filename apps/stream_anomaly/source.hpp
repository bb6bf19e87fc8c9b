#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace anomaly {

/// A file, a pipe or standard input ("-"), read without ever waiting long.
class Source {
 public:
  enum class State : std::uint8_t { data, idle, ended };
  struct Piece {
    State state;
    std::string_view bytes{};  ///< Valid until the next read.
  };

  /// This and `read` throw std::system_error.
  explicit Source(std::string path);
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  ~Source();

  /// Whatever is there, or `idle` if nothing comes for a moment.
  Piece read();

  /// For messages.
  [[nodiscard]] std::string name() const { return path_ == "-" ? "stdin" : path_; }
  /// The series of rows that name none.
  [[nodiscard]] std::string stem() const;

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  std::vector<char> buffer_;
  int file_;
};

}  // namespace anomaly
