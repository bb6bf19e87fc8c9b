// The NATS C client alone. `url` is nats://host:port/subject, and both use `subject.0`.
#pragma once

#include <cstdint>
#include <hoststream/seconds.hpp>
#include <span>
#include <string>

namespace bench {

/// Publishes `piece` that often, with as much unacknowledged as a sink has by default.
hoststream::Seconds through_client(const std::string& url, std::span<const char> piece,
                                   std::uint64_t pieces);

/// Throws if the stream holds any message, since those would not be ours.
void require_empty(const std::string& url);

/// Deletes the messages.
void purge(const std::string& url);

}  // namespace bench
