// What every C function does: check its arguments, and turn exceptions into a status.
#pragma once

#include <hoststream.h>

#include <hoststream/detail/host/streams.hpp>
#include <hoststream/feed_options.hpp>
#include <hoststream/seconds.hpp>
#include <optional>
#include <stdexcept>
#include <type_traits>

namespace hoststream::c_api {

/// Carries a callback's failure through the channel, to `drain` and `finish`.
struct CallbackFailure : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Makes the exception that is being handled this thread's last error.
hoststream_status note_current_exception() noexcept;

/// Runs the body of a C function. One that returns nothing has succeeded.
template <class Body>
hoststream_status guarded(Body body) noexcept {
  try {
    if constexpr (std::is_void_v<decltype(body())>) {
      body();
      return HOSTSTREAM_OK;
    } else {
      return body();
    }
  } catch (...) {
    return note_current_exception();
  }
}

[[noreturn]] void refuse_null(const char* name);

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

/// An output, which is 0 or null from now on unless the call sets it.
template <class T>
T& cleared(T* pointer, const char* name) {
  return required(pointer, name) = T{};
}

/// An array may be null only if it is empty.
template <class T>
void require_array(const T* array, std::size_t count, const char* name) {
  if (array == nullptr && count != 0) refuse_null(name);
}

Seconds to_timeout(double seconds);
detail::Streams to_streams(const hoststream_stream* streams, std::size_t count);

inline hoststream_status to_status(const WriteResult& result) {
  if (result.stopped) return HOSTSTREAM_STOPPED;
  return result.timed_out ? HOSTSTREAM_TIMED_OUT : HOSTSTREAM_OK;
}

inline std::optional<int> to_partition(std::int32_t partition) {
  if (partition == HOSTSTREAM_ALL_PARTITIONS) return std::nullopt;
  return partition;
}

}  // namespace hoststream::c_api
