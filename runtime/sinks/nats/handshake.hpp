#pragma once

#include <hoststream/seconds.hpp>

#include "system/interface.hpp"

namespace hoststream::detail::nats {

/// While it lives, a TLS handshake on this thread fails if its peer is silent for `limit`.
///
/// Clients before 3.11 shake hands on a blocking socket, with no deadline and no way to reach that
/// socket. Leaving such a call behind on a thread would not help, since it holds a lock that every
/// later connection needs. So this asks the client's OpenSSL to tell it of each handshake, and
/// gives the socket a timeout. It does nothing with later clients, nor to other threads'
/// handshakes.
class HandshakeLimit : Immovable {
 public:
  explicit HandshakeLimit(Seconds limit);
  ~HandshakeLimit();

  /// Whether the latest handshake ended for that reason.
  [[nodiscard]] bool reached() const { return reached_; }

 private:
  class Hook;

  const Seconds limit_;
  bool reached_ = false;
};

}  // namespace hoststream::detail::nats
