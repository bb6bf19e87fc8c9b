#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace app {

/// A file, a pipe or standard input ("-"), read without ever waiting long.
class Input {
 public:
  /// This and `read` throw std::system_error.
  explicit Input(std::string path);
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  /// Throws UsageError if `path` could not be read, without opening it.
  static void check(const std::string& path);

  /// Takes whatever is there. Returns 0 at the end, or if nothing comes for 20 ms.
  std::size_t read(std::span<char> into);
  [[nodiscard]] bool ended() const { return ended_; }

  /// For messages.
  [[nodiscard]] std::string name() const { return path_ == "-" ? "stdin" : path_; }

 private:
  [[noreturn]] void fail() const;

  std::string path_;
  int file_;
  bool ended_ = false;
};

}  // namespace app
