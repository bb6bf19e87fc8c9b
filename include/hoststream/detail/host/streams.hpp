// Turns the `streams...` arguments of drain, close and finish into a list, without CUDA's headers.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <stdexcept>
#include <vector>

struct CUstream_st;

// Stream 0 means what the caller's translation unit was compiled to mean, not what the library's
// was. As a template argument, this gives each meaning its own symbols.
#ifdef CUDA_API_PER_THREAD_DEFAULT_STREAM
#define HOSTSTREAM_PER_THREAD_STREAM true
#else
#define HOSTSTREAM_PER_THREAD_STREAM false
#endif

namespace hoststream::detail {

using Stream = CUstream_st*;
using Streams = std::vector<Stream>;
/// A user's function that puts kernels on a stream.
using Launch = std::function<void(Stream)>;

/// The handles of cudaStreamLegacy and cudaStreamPerThread.
inline constexpr std::uintptr_t legacy_stream = 1;
inline constexpr std::uintptr_t per_thread_stream = 2;

template <bool PerThread>
Stream resolved(Stream stream) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): these handles are small numbers
  return stream ? stream : reinterpret_cast<Stream>(PerThread ? per_thread_stream : legacy_stream);
}

template <bool PerThread, class Argument>
void append_streams(Streams& list, const Argument& argument) {
  if constexpr (std::convertible_to<Argument, Stream>) {
    list.push_back(resolved<PerThread>(argument));
  } else if constexpr (std::integral<Argument>) {
    if (argument != 0) throw std::invalid_argument("hoststream: only 0 can stand for a stream");
    append_streams<PerThread>(list, nullptr);
  } else {
    for (const Stream stream : argument) append_streams<PerThread>(list, stream);
  }
}

template <bool PerThread, class... Arguments>
Streams list_streams(const Arguments&... arguments) {
  Streams list;
  (append_streams<PerThread>(list, arguments), ...);
  return list;
}

}  // namespace hoststream::detail
