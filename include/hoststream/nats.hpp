// Publishing to NATS JetStream. Link the CMake target hoststream::nats.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <hoststream/seconds.hpp>
#include <hoststream/sink.hpp>
#include <memory>
#include <string>
#include <string_view>

struct __natsOptions;  // NOLINT(bugprone-reserved-identifier): the client's natsOptions

namespace hoststream {

/// Fields are only ever appended, so designated initializers stay valid.
struct NatsOptions {
  /// The start of the producer id, to which a random part is added; by default the host's name.
  std::string producer{};
  /// When this much is unacknowledged, the sink waits, and so in turn does the kernel.
  std::size_t window_bytes = std::size_t{16} << 20;
  /// The sink fails once a message has gone unacknowledged for this long, despite retries.
  Seconds timeout = std::chrono::seconds(30);
  /// Finds the subject's stream, creates one if there is none, checks that it drops doubles, and
  /// keeps the size of messages and `timeout` within its limits. Without this, the sink needs no
  /// right to JetStream's API, and you must keep `timeout` below the stream's duplicate window.
  bool prepare_stream = true;
  /// Changes the client's options, after the address and the environment have had their say. It
  /// runs once, on the sink's thread, before `nats_sink` returns.
  std::function<void(__natsOptions*)> configure{};
  /// The JetStream domain that holds the stream, such as a hub's when the server is a leaf node.
  /// Acknowledgements from other domains then do not count.
  std::string domain{};
  /// Replies come to subjects under this one, for a user who may not subscribe to `_INBOX.>`.
  std::string inbox_prefix{};
  /// Hears of a stream whose readers may get doubles. It runs on the sink's thread before
  /// `nats_sink` returns, which throws what it throws. By default the text goes to stderr.
  std::function<void(const std::string&)> on_warning{};
};

namespace detail {
std::shared_ptr<RawSink> open_nats(std::string_view url, const Field& record,
                                   const NatsOptions& options);
}

/// Connects to `nats://host:port/subject`, and publishes partition p to `subject.p`. The address
/// may end like `?domain=hub&inbox_prefix=mine&prepare_stream=false`, which replaces those options.
/// Throws std::invalid_argument for a bad address or option, and Error if the server does not take
/// us or the stream would store retries twice.
template <class T>
[[nodiscard]] Sink<T> nats_sink(std::string_view url, const NatsOptions& options = {}) {
  return Sink<T>(detail::open_nats(url, detail::field_of<T>(), options));
}

}  // namespace hoststream
