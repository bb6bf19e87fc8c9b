#pragma once

#include <hoststream/nats.hpp>
#include <string>

#include "sinks/nats/address.hpp"
#include "sinks/nats/client.hpp"

namespace hoststream::detail::nats {

/// The client's options: from the address, then the variables that the `nats` command reads, then
/// `configure`. No call of the client waits for longer than `patience`.
Owned<natsOptions> client_settings(const Address& address, const NatsOptions& options,
                                   const std::string& producer, Seconds patience);

}  // namespace hoststream::detail::nats
