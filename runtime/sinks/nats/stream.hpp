#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "sinks/nats/connection.hpp"

namespace hoststream::detail::nats {

struct StreamLimits {
  std::size_t message_bytes = SIZE_MAX;
  /// How long the stream remembers a message's id.
  Seconds duplicate_window = forever;
};

/// Finds the stream that takes `subject.0`, or creates one for `subject.*`.
StreamLimits prepare_stream(Connection& connection, const std::string& subject, Seconds patience);

}  // namespace hoststream::detail::nats
