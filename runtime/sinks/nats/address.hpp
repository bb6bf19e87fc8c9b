#pragma once

#include <hoststream/nats.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hoststream::detail::nats {

/// Whether it is up to 200 visible ASCII characters without wildcards, with single dots between
/// words.
bool is_inbox_prefix(std::string_view text);
/// Whether it is one word of such a subject.
bool is_domain(std::string_view text);

/// `nats://[user:password@|token@]host[:port][,host[:port]]/subject[?name=value[&name=value]]`, or
/// the same with `tls://`.
struct Address {
  /// Throws std::invalid_argument. Any part of a malformed address may be a secret, so the message
  /// quotes none.
  explicit Address(std::string_view url);

  /// The options, with those that the address sets replaced.
  [[nodiscard]] NatsOptions applied_to(NatsOptions options) const;

  bool tls = false;
  std::string user;  ///< Without a password, it is a token.
  std::string password;
  std::vector<std::string> servers;  ///< Each as the client takes it, without credentials.
  std::string subject;
  std::optional<std::string> domain;
  std::optional<std::string> inbox_prefix;
  std::optional<bool> prepare_stream;
  std::string shown;  ///< All but the credentials.
};

}  // namespace hoststream::detail::nats
