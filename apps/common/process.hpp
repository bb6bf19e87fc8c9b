// What the programs share as processes: exit statuses, signals and standard output.
#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace app {

struct UsageError : std::invalid_argument {
  using invalid_argument::invalid_argument;
};

/// Nobody reads standard output any more, as after `| head`. That is no failure.
struct OutputClosed : std::exception {};

/// Runs a program's body, which returns false for a failed check, and returns the exit status:
/// 0, 1 for a failure, 2 for bad usage, or 128 plus the signal that cut it short.
int run_main(const char* program, const std::function<bool()>& body);

/// True once SIGINT or SIGTERM has come. A second one ends the process at once.
bool interrupted();

/// Writes all of `text`, or throws OutputClosed or std::system_error.
void write_stdout(std::string_view text);
/// Finds out without writing.
bool stdout_closed();

/// An exception's message without the library's prefix, and without an address's credentials.
std::string reason(const std::exception& error);

}  // namespace app
