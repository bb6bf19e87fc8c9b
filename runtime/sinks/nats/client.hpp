// The NATS C client. It is loaded at its first use, so that a program which merely offers NATS
// still starts on a machine without it.
#pragma once

#include <dlfcn.h>
#include <nats/nats.h>

#include <cstdint>
#include <hoststream/seconds.hpp>
#include <memory>
#include <string>
#include <utility>

// clang-format off
#define HOSTSTREAM_NATS_CALLS(X) \
  X(nats_GetLastError) X(natsStatus_GetText) \
  X(natsOptions_Create) X(natsOptions_Destroy) \
  X(natsOptions_LoadCATrustedCertificates) X(natsOptions_LoadCertificatesChain) \
  X(natsOptions_SetAllowReconnect) X(natsOptions_SetErrorHandler) \
  X(natsOptions_SetName) X(natsOptions_SetSecure) \
  X(natsOptions_SetSendAsap) X(natsOptions_SetServers) \
  X(natsOptions_SetTimeout) X(natsOptions_SetToken) \
  X(natsOptions_SetUserCredentialsFromFiles) X(natsOptions_SetUserInfo) \
  X(natsOptions_SetWriteDeadline) X(natsConnection_Connect) \
  X(natsConnection_Destroy) X(natsConnection_GetLastError) \
  X(natsConnection_GetMaxPayload) X(natsConnection_PublishMsg) \
  X(natsConnection_SubscribeSync) X(natsSubscription_Destroy) \
  X(natsSubscription_NextMsg) X(natsMsg_Create) \
  X(natsMsg_Destroy) X(natsMsg_GetData) \
  X(natsMsg_GetDataLength) X(natsMsg_GetSubject) \
  X(natsMsg_IsNoResponders) X(natsMsgHeader_Set) \
  X(natsConnection_FlushTimeout) X(natsInbox_Destroy)
// clang-format on

namespace hoststream::detail::nats {

struct Client {
  void* library;
#define HOSTSTREAM_POINTER(name) decltype(&::name) name;
  HOSTSTREAM_NATS_CALLS(HOSTSTREAM_POINTER)
#undef HOSTSTREAM_POINTER
};

/// Throws Error if the library is not installed.
const Client& client();

/// The library that is loaded always has the header's minor version.
constexpr bool client_before(int major, int minor) {
  return std::pair(NATS_VERSION_MAJOR, NATS_VERSION_MINOR) < std::pair(major, minor);
}

/// A function of the client or of a library that it uses, or null if there is none of that name.
template <class Function>
Function* optional_call(const char* name) {
  return reinterpret_cast<Function*>(dlsym(client().library, name));
}

/// Why this thread's last call of the client gave `status`.
std::string explain(natsStatus status);

/// The client takes its timeouts so.
inline std::int64_t in_milliseconds(Seconds time) {
  return static_cast<std::int64_t>(time.count() * 1000);
}

struct Destroy {
  void operator()(natsOptions* options) const { client().natsOptions_Destroy(options); }
  void operator()(natsConnection* connection) const { client().natsConnection_Destroy(connection); }
  void operator()(natsSubscription* replies) const { client().natsSubscription_Destroy(replies); }
  void operator()(natsInbox* inbox) const { client().natsInbox_Destroy(inbox); }
  void operator()(natsMsg* mail) const { client().natsMsg_Destroy(mail); }
};
template <class T>
using Owned = std::unique_ptr<T, Destroy>;

}  // namespace hoststream::detail::nats
