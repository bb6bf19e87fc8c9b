#include "tap/strided.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail::tap {
namespace {

u32 checked_bytes(const Array& array, std::size_t most_bytes) {
  if (std::ranges::count(array.shape, 0U) != 0) return 0;
  std::size_t bytes = array.element_bytes;
  for (const std::size_t length : array.shape) {
    if (__builtin_mul_overflow(bytes, length, &bytes)) bytes = SIZE_MAX;
  }
  if (bytes <= most_bytes) return static_cast<u32>(bytes);
  throw std::length_error(
      message("a buffer of ", bytes, " bytes does not fit in a tap of ", most_bytes + header_bytes,
              " bytes, which takes ", most_bytes,
              " at most. Raise its capacity_bytes, or send the buffer in parts."));
}

}  // namespace

Strided strided_of(const Array& array, std::size_t most_bytes) {
  Strided result{
      static_cast<const Byte*>(array.data), checked_bytes(array, most_bytes), 1, 1, false, {}};
  if (result.bytes == 0) return result;
  if (array.data == nullptr) throw std::invalid_argument(message("the buffer's data is null"));

  // The first axis is that of an element's bytes. An axis that only continues the last one joins
  // it.
  Strided::Axis& first = result.axis[0] = {1, static_cast<u32>(array.element_bytes)};
  auto alignments = reinterpret_cast<std::uintptr_t>(array.data);
  for (std::size_t i = array.shape.size(); i-- != 0;) {
    const auto length = static_cast<u32>(array.shape[i]);
    const long long stride = array.strides[i];
    if (length == 1) continue;
    Strided::Axis& last = result.axis[result.axes - 1];
    if (long long next = 0;
        !__builtin_mul_overflow(last.stride, last.words, &next) && next == stride) {
      last.words *= length;
      continue;
    }
    if (result.axes == max_axes) {
      throw std::invalid_argument(message("the array has more than ", max_axes - 1,
                                          " axes that are not contiguous; send a contiguous copy"));
    }
    result.axis[result.axes++] = {stride, length};
    alignments |= static_cast<std::uintptr_t>(stride);
  }
  result.plain = result.axes == 1 && alignments % 16 == 0;
  result.word_bytes = 1U << std::countr_zero(alignments | first.words | sizeof(u64));
  first = {result.word_bytes, first.words / result.word_bytes};
  return result;
}

}  // namespace hoststream::detail::tap
