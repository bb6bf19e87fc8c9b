// --output: where a program stores its records.
#pragma once

#include <functional>
#include <hoststream/nats.hpp>
#include <hoststream/npy.hpp>
#include <optional>
#include <string>

namespace app {

class CommandLine;

struct Output {
  /// Adds --output, --overwrite and --output-timeout.
  static void add_flags(CommandLine& line, const char* help);
  /// Throws UsageError.
  static Output from(const CommandLine& line);

  /// Throws UsageError if --overwrite would replace this input file.
  void spare(const std::string& input) const;

  /// For a program whose callback waits for this output or for standard output, which is no fault.
  [[nodiscard]] std::function<void(const hoststream::Stall&)> on_stall() const;

  /// Nothing without --output.
  template <class T>
  [[nodiscard]] std::optional<hoststream::Sink<T>> open() const {
    if (!wanted()) return std::nullopt;
    return to_nats ? hoststream::nats_sink<T>(target, nats) : hoststream::npy_sink<T>(target, npy);
  }
  [[nodiscard]] bool wanted() const { return !target.empty(); }

  std::string target;  ///< It may hold a password.
  bool to_nats = false;
  hoststream::NpyOptions npy;
  hoststream::NatsOptions nats;
};

}  // namespace app
