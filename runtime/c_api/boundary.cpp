#include "c_api/boundary.hpp"

#include <array>
#include <cstdio>
#include <hoststream/error.hpp>
#include <new>

#include "system/text.hpp"

namespace hoststream::c_api {
namespace {

/// It needs no allocation, so it can also tell of one that failed.
struct LastError {
  std::array<char, 1024> text;
  int cuda_error;
};
thread_local LastError last_error{};

hoststream_status note(hoststream_status status, const char* text, int cuda_error = 0) noexcept {
  std::snprintf(last_error.text.data(), last_error.text.size(), "%s", text);
  last_error.cuda_error = cuda_error;
  return status;
}

}  // namespace

hoststream_status note_current_exception() noexcept {
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return note(HOSTSTREAM_ERROR_INVALID_ARGUMENT, error.what());
  } catch (const std::length_error& error) {
    return note(HOSTSTREAM_ERROR_TOO_LONG, error.what());
  } catch (const std::logic_error& error) {
    return note(HOSTSTREAM_ERROR_USAGE, error.what());
  } catch (const CallbackFailure& error) {
    return note(HOSTSTREAM_ERROR_CALLBACK, error.what());
  } catch (const Error& error) {
    return note(HOSTSTREAM_ERROR_SYSTEM, error.what(), error.cuda_error());
  } catch (const std::bad_alloc&) {
    return note(HOSTSTREAM_ERROR_NO_MEMORY, "hoststream: out of memory");
  } catch (const std::exception& error) {
    return note(HOSTSTREAM_ERROR_SYSTEM, error.what());
  } catch (...) {
    return note(HOSTSTREAM_ERROR_CALLBACK, "hoststream: a callback threw an unknown exception");
  }
}

void refuse_null(const char* name) {
  throw std::invalid_argument(detail::message(name, " is null"));
}

Seconds to_timeout(double seconds) {
  if (!(seconds >= 0)) {
    throw std::invalid_argument(detail::message("timeout is ", seconds, "; allowed: 0 s or more"));
  }
  return seconds >= HOSTSTREAM_FOREVER ? forever : Seconds(seconds);
}

detail::Streams to_streams(const hoststream_stream* streams, std::size_t count) {
  require_array(streams, count, "streams");
  detail::Streams list;
  for (std::size_t i = 0; i < count; ++i) list.push_back(detail::resolved<false>(streams[i]));
  return list;
}

}  // namespace hoststream::c_api

const char* hoststream_last_error() { return hoststream::c_api::last_error.text.data(); }
int32_t hoststream_last_cuda_error() { return hoststream::c_api::last_error.cuda_error; }
