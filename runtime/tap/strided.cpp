#include "tap/strided.hpp"

#include <algorithm>
#include <bit>
#include <stdexcept>

#include "system/text.hpp"

namespace hoststream::detail::tap {

std::size_t saturated_product(std::size_t first, std::span<const std::size_t> others) {
  for (const std::size_t factor : others) {
    if (__builtin_mul_overflow(first, factor, &first)) first = SIZE_MAX;
  }
  return first;
}

void require_fit(std::size_t bytes, std::size_t most_bytes) {
  if (bytes <= most_bytes) return;
  throw std::length_error(
      message("a buffer of ", bytes, " bytes does not fit in a tap of ", most_bytes + header_bytes,
              " bytes, which takes ", most_bytes,
              " at most. Raise its capacity_bytes, or send the buffer in parts."));
}

Strided strided_of(const Array& array, std::size_t most_bytes) {
  const std::size_t bytes = saturated_product(array.element_bytes, array.shape);
  require_fit(bytes, most_bytes);
  Strided result{static_cast<const Byte*>(array.data), static_cast<u32>(bytes), 1, 1, false, {}};
  if (result.bytes == 0) return result;
  if (array.data == nullptr) throw std::invalid_argument(message("the buffer's data is null"));

  // The first axis is that of an element's bytes.
  Axis& first = result.axis[0] = {1, array.strides.empty() ? bytes : array.element_bytes};
  auto alignments = reinterpret_cast<std::uintptr_t>(array.data);
  for (std::size_t i = array.strides.size(); i-- != 0;) {
    const Axis axis{array.strides[i], array.shape[i]};
    if (axis.words == 1 || result.axis[result.axes - 1].absorb(axis)) continue;
    if (result.axes == max_axes) {
      throw std::invalid_argument(message("the array has more than ", max_axes - 1,
                                          " axes that are not contiguous; send a contiguous copy"));
    }
    result.axis[result.axes++] = axis;
    alignments |= static_cast<std::uintptr_t>(axis.stride);
  }
  result.plain = result.axes == 1 && alignments % 16 == 0;
  result.word_bytes = 1U << std::countr_zero(alignments | first.words | sizeof(u64));
  first = {result.word_bytes, first.words / result.word_bytes};
  return result;
}

}  // namespace hoststream::detail::tap
