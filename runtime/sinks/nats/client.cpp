#include "sinks/nats/client.hpp"

#include <hoststream/error.hpp>

#include "system/text.hpp"

namespace hoststream::detail::nats {
namespace {

Client load() {
  // Each minor version has an ABI of its own.
  const std::string name =
      "libnats.so." + std::to_string(NATS_VERSION_MAJOR) + '.' + std::to_string(NATS_VERSION_MINOR);
  void* const library = dlopen(name.c_str(), RTLD_NOW);
  const auto found = [&](void* address) {
    if (address != nullptr) return address;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the text for each thread
    throw Error(message("cannot load the NATS C client: ", dlerror(), ". Install ", name,
                        ", or add its folder to LD_LIBRARY_PATH."));
  };
  found(library);
#define HOSTSTREAM_FIND(name) reinterpret_cast<decltype(&::name)>(found(dlsym(library, #name))),
  return {library, HOSTSTREAM_NATS_CALLS(HOSTSTREAM_FIND)};
}

}  // namespace

const Client& client() {
  static const Client loaded = load();
  return loaded;
}

std::string explain(natsStatus status) {
  if (status == NATS_NO_SERVER) return "no server answers there";
  if (status == NATS_TIMEOUT) return "the server does not answer";
  natsStatus last = NATS_OK;
  const char* const detail = client().nats_GetLastError(&last);
  if (detail == nullptr || last != status) return client().natsStatus_GetText(status);
  const std::string text = detail;
  const std::size_t place = text.find("): ");  // It starts with the client's file and line.
  return place == std::string::npos ? text : text.substr(place + 3);
}

}  // namespace hoststream::detail::nats
