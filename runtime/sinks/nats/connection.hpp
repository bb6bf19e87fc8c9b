#pragma once

#include <cstdint>
#include <hoststream/seconds.hpp>
#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "sinks/nats/client.hpp"

namespace hoststream::detail::nats {

/// Its text is the cause alone.
struct Trouble : std::runtime_error {
  using runtime_error::runtime_error;
};
/// What another try cannot mend.
struct Refusal : Trouble {
  using Trouble::Trouble;
};
/// What a new connection may mend.
struct Setback : Trouble {
  using Trouble::Trouble;
};

inline constexpr const char* not_jetstream =
    "the subject is answered by something other than JetStream";

using Headers = std::vector<std::pair<const char*, std::string>>;

struct Reply {
  std::uint64_t number;  ///< That of the request.
  nlohmann::json body;   ///< An object.
};

/// 16 random hexadecimal digits.
std::string unique_word();

/// One connection, which is never resumed, for one thread. It sends requests and takes JetStream's
/// replies. Its members throw Setback and Refusal.
class Connection {
 public:
  /// Without an `inbox_prefix`, replies come under that of the settings. Each step may take up to
  /// `patience`.
  Connection(natsOptions* settings, const std::string& inbox_prefix, Seconds patience);

  /// The most that a message's headers and data may take together.
  [[nodiscard]] std::size_t max_payload() const;

  void send(std::uint64_t number, const std::string& subject, const Headers& headers,
            std::span<const char> data);
  /// The next reply, if one comes in time. `unheard` is the cause to give if nobody was listening.
  std::optional<Reply> receive(Seconds timeout, const std::string& unheard);

  /// Whether the server has stopped reading, and so may yet find what was sent. It takes a moment.
  [[nodiscard]] bool server_silent() const;

 private:
  void throw_if_forbidden(const char* advice = "") const;

  bool send_timed_out_ = false;
  std::string inbox_;
  Owned<natsConnection> connection_;
  Owned<natsSubscription> replies_;
};

}  // namespace hoststream::detail::nats
