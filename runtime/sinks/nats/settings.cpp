#include "sinks/nats/settings.hpp"

#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <vector>

#include "system/text.hpp"

namespace hoststream::detail::nats {
namespace {

void check(natsStatus status, const char* what = "the NATS client's options") {
  if (status != NATS_OK) throw Error(message("cannot use ", what, ": ", explain(status)));
}

/// The value is not shown, in case it is the secret itself instead of its file.
std::string file_named_by(const char* variable) {
  std::string path = environment(variable);
  if (path.empty() || access(path.c_str(), R_OK) == 0) return path;
  const std::string cause = std::generic_category().message(errno);
  throw Error(message("cannot read the file that ", variable, " names: ", cause));
}

void set_credentials(natsOptions* settings, const Address& address) {
  const bool in_address = !address.user.empty();
  std::string user = in_address ? address.user : environment("NATS_USER");
  const std::string password = in_address ? address.password : environment("NATS_PASSWORD");
  if (user.empty()) user = environment("NATS_TOKEN");
  if (!user.empty()) {
    check(password.empty()
              ? client().natsOptions_SetToken(settings, user.c_str())
              : client().natsOptions_SetUserInfo(settings, user.c_str(), password.c_str()));
  }
  if (const std::string file = file_named_by("NATS_CREDS"); !file.empty()) {
    check(client().natsOptions_SetUserCredentialsFromFiles(settings, file.c_str(), nullptr),
          "NATS_CREDS");
  }
}

void set_tls(natsOptions* settings, const Address& address) {
  const std::string authority = file_named_by("NATS_CA");
  const std::string certificate = file_named_by("NATS_CERT");
  const std::string key = file_named_by("NATS_KEY");
  if (certificate.empty() != key.empty()) {
    throw std::invalid_argument(message("set both NATS_CERT and NATS_KEY, or neither"));
  }
  if (address.tls || !authority.empty() || !key.empty()) {
    check(client().natsOptions_SetSecure(settings, true), "TLS");
  }
  if (!authority.empty()) {
    check(client().natsOptions_LoadCATrustedCertificates(settings, authority.c_str()), "NATS_CA");
  }
  if (!key.empty()) {
    check(client().natsOptions_LoadCertificatesChain(settings, certificate.c_str(), key.c_str()),
          "NATS_CERT and NATS_KEY");
  }
}

}  // namespace

Owned<natsOptions> client_settings(const Address& address, const NatsOptions& options,
                                   const std::string& producer, Seconds patience) {
  natsOptions* settings = nullptr;
  check(client().natsOptions_Create(&settings));
  Owned<natsOptions> owned(settings);

  std::vector<const char*> servers;
  servers.reserve(address.servers.size());
  for (const std::string& server : address.servers) servers.push_back(server.c_str());
  check(client().natsOptions_SetServers(settings, servers.data(), servers.size()));
  check(client().natsOptions_SetName(settings, producer.c_str()));
  check(client().natsOptions_SetTimeout(settings, in_milliseconds(patience)));
  check(client().natsOptions_SetWriteDeadline(settings, in_milliseconds(patience)));
  check(client().natsOptions_SetSendAsap(settings, true));
  // The default handler prints. Connection reads the same errors, and reports them.
  check(client().natsOptions_SetErrorHandler(
      settings, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr));
  set_credentials(settings, address);
  set_tls(settings, address);
  if (options.configure) options.configure(settings);
  // The client's own reconnection would send new messages ahead of the lost ones.
  check(client().natsOptions_SetAllowReconnect(settings, false));
  return owned;
}

}  // namespace hoststream::detail::nats
