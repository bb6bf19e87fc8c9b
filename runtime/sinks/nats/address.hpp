#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace hoststream::detail::nats {

/// `nats://[user:password@|token@]host[:port][,host[:port]]/subject`, or the same with `tls://`.
struct Address {
  /// Throws std::invalid_argument. Any part of a malformed address may be a secret, so the message
  /// quotes none.
  explicit Address(std::string_view url);

  bool tls = false;
  std::string user;  ///< Without a password, it is a token.
  std::string password;
  std::vector<std::string> servers;  ///< Each as the client takes it, without credentials.
  std::string subject;
  std::string shown;  ///< All but the credentials.
};

}  // namespace hoststream::detail::nats
