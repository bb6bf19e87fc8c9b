#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sinks/nats/connection.hpp"

namespace hoststream::detail::nats {

/// The strictest among the streams that take a subject's partitions.
struct StreamLimits {
  std::size_t message_bytes = SIZE_MAX;
  std::size_t total_bytes = SIZE_MAX;
  /// How long a message's id is remembered.
  Seconds duplicate_window = forever;
  /// The JetStream domain that holds them, which is empty if it has no name.
  std::optional<std::string> domain;
  /// One for each stream that may double what it has acknowledged.
  std::vector<std::string> warnings;
};

/// Finds the streams that take `subject.p`, and creates one for `subject.*` if none takes
/// `subject.0`. Throws Refusal for a stream that may not keep a message, or may keep it twice. An
/// empty `domain` means the JetStream of the server that is connected.
StreamLimits prepare_stream(Connection& connection, const std::string& subject,
                            const std::string& domain, Seconds patience);

}  // namespace hoststream::detail::nats
