// Flags that the programs share, read with messages that name the flag and its value.
#pragma once

#include <boost/program_options.hpp>
#include <cstdint>
#include <hoststream/options.hpp>
#include <optional>
#include <string>
#include <vector>

#include "common/process.hpp"

namespace app {

class CommandLine {
 public:
  CommandLine(std::string program, std::string usage, std::string epilogue);

  /// Adds `--name VALUE`, with a default unless that is null.
  CommandLine& option(const char* name, const char* value, const char* fallback, const char* help);
  /// Adds `--name VALUE` that may be given many times; `texts` reads it.
  CommandLine& list(const char* name, const char* value, const char* help);
  CommandLine& flag(const char* name, const char* help);
  /// Lets words that belong to no flag through to `arguments`.
  CommandLine& accept_arguments();

  /// Returns false if it has answered --help or --version.
  bool parse(int argc, char** argv);

  [[nodiscard]] const std::vector<std::string>& arguments() const { return arguments_; }
  [[nodiscard]] bool given(const std::string& name) const;
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> texts(const std::string& name) const;
  [[nodiscard]] std::uint64_t number(const std::string& name, std::uint64_t low,
                                     std::uint64_t high) const;
  /// Any finite number.
  [[nodiscard]] double real(const std::string& name) const;
  /// Such as 4096, 64KiB or 4MiB.
  [[nodiscard]] std::size_t bytes(const std::string& name) const;
  [[nodiscard]] std::size_t bytes(const std::string& name, std::size_t low, std::size_t high) const;
  /// Such as 2, 2s, 5ms or 50us.
  [[nodiscard]] hoststream::Seconds seconds(const std::string& name) const;
  /// Records a second, from 1 to 100G, such as 5000, 2.5e6, 200k or 10M.
  [[nodiscard]] double rate(const std::string& name) const;

  /// A two-valued enum, by name. The library names most of its own.
  template <class Enum>
  [[nodiscard]] Enum choice(const std::string& name,
                            const std::string& first = std::string(to_string(Enum{0})),
                            const std::string& second = std::string(to_string(Enum{1}))) const {
    if (text(name) != first && text(name) != second) refuse(name, first + " or " + second);
    return text(name) == first ? Enum{0} : Enum{1};
  }

  /// Reads --backend. For `auto`, it says on stderr which it took, and why.
  [[nodiscard]] hoststream::Backend backend() const;

  [[noreturn]] void refuse(const std::string& name, const std::string& allowed) const;

 private:
  std::string program_;
  std::string usage_;
  std::string epilogue_;
  boost::program_options::options_description described_{"Options", 100};
  boost::program_options::variables_map values_;
  bool accepts_arguments_ = false;
  std::vector<std::string> arguments_;
};

}  // namespace app
