// Helpers for the tests of hoststream::frames.
#pragma once

#include <hoststream/frames.hpp>
#include <memory>

#include "support/samples.cuh"

namespace frames = hoststream::frames;
using frames::Extent;
using frames::Storage;
using frames::View;

template <class T>
std::shared_ptr<T> on_device(std::size_t bytes) {
  T* memory = nullptr;
  REQUIRE_CUDA(cudaMalloc(&memory, bytes));
  return {memory, cudaFree};
}

/// Elements whose channels are spread over their range; floats from -1 to 1.
template <class T>
std::vector<T> noise(Extent extent, u32 seed = 0) {
  using C = decltype(hoststream::detail::channel_of<T>());
  std::vector<C> channels(extent.size() * sizeof(T) / sizeof(C));
  for (u32 i = 0; i < channels.size(); ++i) {
    channels[i] =
        std::is_floating_point_v<C> ? C(mix(i, seed) % 2001 / 1000.0 - 1) : C(mix(i, seed));
  }
  std::vector<T> elements(extent.size());
  std::memcpy(elements.data(), channels.data(), elements.size() * sizeof(T));
  return elements;
}

template <class T>
bool same_bytes(const std::vector<T>& a, const std::vector<T>& b) {
  return a.size() == b.size() && std::memcmp(a.data(), b.data(), a.size() * sizeof(T)) == 0;
}

struct Layout {
  Extent extent;
  Storage storage;
};
inline constexpr Layout layouts[] = {{{1, 1}, Storage::array},     {{37, 11}, Storage::array},
                                     {{1, 1}, Storage::pitched},   {{517, 3}, Storage::pitched},
                                     {{13, 7, 5}, Storage::array}, {{9, 4, 1}, Storage::array}};
