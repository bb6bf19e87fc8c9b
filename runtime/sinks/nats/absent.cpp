// Stands in for the NATS sink where the build has no client for it.
#include <hoststream/nats.hpp>

#include "system/text.hpp"

namespace hoststream::detail {

std::shared_ptr<RawSink> open_nats(std::string_view /*url*/, const Field& /*record*/,
                                   const NatsOptions& /*options*/) {
  throw Error(
      message("this build has no NATS. Install libnats-dev and nlohmann-json3-dev, and build it "
              "again with -DHOSTSTREAM_NATS=ON."));
}

}  // namespace hoststream::detail
