// Ranges for a profiler's timeline, in the NVTX domain "hoststream".
#pragma once

#include <cstdint>

#if !defined(NVTX_DISABLE) && __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>

namespace hoststream::detail {

/// Marks its own lifetime on the calling thread. Without a profiler, each end tests a null pointer.
class TraceRange {
 public:
  /// `amount` is the range's payload: the records or bytes that it deals with.
  TraceRange(const char* name, std::uint64_t amount) noexcept {
    nvtxEventAttributes_t attributes{};
    attributes.version = NVTX_VERSION;
    attributes.size = sizeof attributes;
    attributes.messageType = NVTX_MESSAGE_TYPE_ASCII;
    attributes.message.ascii = name;
    attributes.payloadType = NVTX_PAYLOAD_TYPE_UNSIGNED_INT64;
    attributes.payload.ullValue = amount;
    nvtxDomainRangePushEx(domain(), &attributes);
  }
  TraceRange(const TraceRange&) = delete;
  TraceRange& operator=(const TraceRange&) = delete;
  ~TraceRange() { nvtxDomainRangePop(domain()); }

 private:
  static nvtxDomainHandle_t domain() noexcept {
    static nvtxDomainHandle_t handle = nvtxDomainCreateA("hoststream");
    return handle;
  }
};

}  // namespace hoststream::detail

#else

namespace hoststream::detail {

class TraceRange {
 public:
  TraceRange(const char* /*name*/, std::uint64_t /*amount*/) noexcept {}
};

}  // namespace hoststream::detail

#endif
